import pytest

from proxy.journal.diffs import mark_diff


def drawn(diff):
    def draw(piece):
        text = f"<{piece.text}>" if piece.invisible else piece.text
        return f"[{text}]" if piece.changed else text

    return ["".join(map(draw, line.pieces)) for line in mark_diff(diff)]


@pytest.mark.parametrize(
    ("diff", "lines"),
    [
        (
            "-Answer in English.\n+Answer in French.\n Be kind.",
            ["Answer in [English].", "Answer in [French].", "Be kind."],
        ),
        ("-Be kind.\n+Be kind. ", ["Be kind.", "Be kind.[<·>]"]),
        ("-Be kind.\n+Be kind.\r", ["Be kind.", "Be kind.[<U+000D>]"]),
        ("-Be kind\n+Be\u00a0kind", ["Be[<·>]kind", "Be[<U+00A0>]kind"]),
        ("-café\n+cafe\u0301", ["[café]", "[cafe][<U+0301>]"]),
        ("+one more\n+", ["[one more]", ""]),
        (" a\u202eb\n@@ -9 +9 @@\n--x\n++x", ["a<U+202E>b", "", "[-]x", "[+]x"]),
        ("-at 9 we go hom…\n+at 10 we go ho…", ["at [9] we go hom…", "at [10] we go ho…"]),
        ("", []),
    ],
)
def test_changed_words_are_marked_and_unseen_characters_named(diff, lines):
    assert drawn(diff) == lines
