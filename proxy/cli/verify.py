"""`prefixd verify`: does your own model act the same on the prompts that prefixd would send?"""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from proxy.cli.options import add_settings, settings_from
from proxy.cli.recording import (
    add_recording,
    assumed_traffic,
    count,
    naming_problems,
    positive,
    progress_bar,
)
from proxy.cli.terminal import fail, say
from proxy.replay.assumptions import Assumptions
from proxy.settings import Settings

if TYPE_CHECKING:
    from proxy.verify.answers import AnswerFile
    from proxy.verify.sampling import Survey
    from proxy.verify.trials import SpendingLimit, Trial


def register(commands: Any) -> None:
    summary = "Check on recorded traffic that your model acts the same on the prompts that prefixd edits."
    description = (
        f"{summary} Each sampled call goes to your provider three times: twice as recorded, and once as "
        "edited. No tool is run. Without a budget, it only states the cost."
    )
    parser = commands.add_parser("verify", help=summary, description=description)
    parser.add_argument(
        "file",
        metavar="FILE",
        help="JSON Lines or a JSON array, plain or compressed: a capture of `serve --record`, request "
        "bodies, or conversations. `-` is standard input.",
    )
    add_recording(parser)
    spending = parser.add_argument_group("the cost")
    spending.add_argument("--budget", type=positive, metavar="DOLLARS", help="The most to spend in all.")
    spending.add_argument(
        "--budget-tokens", type=count, metavar="N", help="The same in tokens, for a model with no price."
    )
    spending.add_argument(
        "--samples", type=count, default=30, metavar="N", help="For each kind of edit. Default: %(default)s."
    )
    spending.add_argument(
        "--max-output", type=count, default=2048, metavar="N", help="Tokens an answer. Default: %(default)s."
    )
    spending.add_argument(
        "--answers",
        type=Path,
        metavar="FILE",
        help="Where answers are kept, to resume from. Default: the recording's name, and `.answers`.",
    )
    output = parser.add_argument_group("output")
    output.add_argument(
        "--show", type=count, default=5, metavar="N", help="Differing answers to show. Default: %(default)s."
    )
    output.add_argument("--json", action="store_true", help="Print the findings as JSON, with every answer.")
    add_settings(parser)
    parser.set_defaults(run=run)


async def run(args: argparse.Namespace) -> int:
    from proxy.replay.lines import BadInput
    from proxy.verify.answers import AnswerFile, BadAnswers
    from proxy.verify.sampling import choose
    from proxy.verify.trials import SpendingLimit, make_trials

    settings, budget = settings_from(args), SpendingLimit(args.budget, args.budget_tokens)
    if args.file == "-" and not args.answers:
        return fail("with standard input, name a file for the answers with --answers", 2)
    try:
        answers = AnswerFile(args.answers or Path(f"{args.file}.answers"))
        survey = await _survey(args, settings)
        trials = make_trials(choose(survey.samples, args.samples), settings, args.max_output)
        if problem := _state_cost(survey, trials, answers, budget):
            return fail(problem, 2)
        stopped = await _ask(trials, answers, budget, settings) if trials else ""
    except (BadInput, BadAnswers) as error:
        return fail(str(error))
    _report(args, survey, trials, answers, complete=not stopped)
    return fail(f"{stopped}. The answers so far are in {answers.path}; run again to go on") if stopped else 0


async def _survey(args: argparse.Namespace, settings: Settings) -> "Survey":
    from proxy.replay.calls import Skipped
    from proxy.replay.files import File, identify
    from proxy.replay.lines import BadInput, read_lines
    from proxy.replay.prompts import Prompts
    from proxy.replay.reading import read_calls
    from proxy.verify.sampling import find_edited

    assumed, prompts = Assumptions(**assumed_traffic(args)), Prompts(settings)
    skipped = Skipped(tolerant=args.skip_bad_lines)
    with naming_problems(File(args.file).name, skipped), progress_bar() as progress:
        lines, log, _ = identify(read_lines(args.file))
        if log:
            raise BadInput(
                f"a log of {log.agent} lacks the system prompt and tools; use `prefixd serve --record`"
            )
        calls = read_calls(progress.track(lines, description="Reading"), prompts, assumed, skipped)
        task = progress.add_task("Planning", total=len(calls))
        survey = await find_edited(calls, settings, assumed, prompts, lambda: progress.advance(task))
    if settings.summariser != "none" or settings.memory_recall:
        say("a model's summaries and recalled memories are not part of the prompts that are tried")
    return survey


def _state_cost(
    survey: "Survey", trials: "list[Trial]", answers: "AnswerFile", budget: "SpendingLimit"
) -> str:
    """Returns what is wrong with the budget, if anything."""
    from proxy.replay.notes import counted
    from proxy.verify.table import amount
    from proxy.verify.trials import most_to_finish, spent_on

    if not trials:
        say("no call that can be tried gets an edit that the model would see, under these settings")
        return ""
    samples = [trial.original.sample for trial in trials]
    hosts = ", ".join(sorted({str(sample.upstream.origin) for sample in samples}))
    edited = counted(len(survey.samples), "edited call")
    say(f"{len(trials):,} of {edited} sampled, to go 3 times each to {hosts}")
    if (spent := spent_on(trials, answers)).tokens:
        say(f"already spent, and kept in {answers.path}: {amount(spent)}")
    needed = most_to_finish(trials, answers)
    say(f"still to spend, at most: {amount(needed)}")
    if not needed.tokens or budget.tokens:
        return ""
    if unpriced := sorted({sample.call.model for sample in samples if not sample.profile.rates}):
        return f"nothing was sent: no price is known for {', '.join(unpriced)}, so give --budget-tokens"
    return "" if budget.dollars else "nothing was sent: give --budget or --budget-tokens"


async def _ask(
    trials: "list[Trial]", answers: "AnswerFile", budget: "SpendingLimit", settings: Settings
) -> str:
    """Returns why it stopped early, if it did."""
    from proxy.errors import CallFailed
    from proxy.upstream.standalone import open_dispatcher
    from proxy.verify.answers import Cost
    from proxy.verify.client import ProviderClient
    from proxy.verify.table import amount
    from proxy.verify.trials import run_trials

    answers.check_writable()
    with progress_bar() as progress:
        task = progress.add_task("Asking", total=len(trials))

        def advance(spent: Cost) -> None:
            progress.update(task, advance=1, description=f"Spent {amount(spent)}")
            if progress.disable:  # there is no terminal
                say(f"sample {progress.tasks[0].completed:.0f} of {len(trials)}: spent {amount(spent)}")

        try:
            async with open_dispatcher(settings) as dispatcher:
                client = ProviderClient(dispatcher, settings.first_byte_timeout)
                finished = await run_trials(trials, answers, budget, client.send, advance)
        except CallFailed as error:
            return f"{error} {error.failure.message if error.failure else ''}".rstrip(". ")
    return "" if finished else "the next sample could pass the budget"


def _report(
    args: argparse.Namespace,
    survey: "Survey",
    trials: "list[Trial]",
    answers: "AnswerFile",
    *,
    complete: bool,
) -> None:
    import msgspec

    from proxy.verify.findings import summarise
    from proxy.verify.table import print_findings

    findings = summarise(survey, trials, answers, complete=complete)
    if args.json:
        print(json.dumps(msgspec.to_builtins(findings), indent=2))
    else:
        print_findings(findings, args.show)
