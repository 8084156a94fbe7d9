"""The cases whose results are published. Do not choose a wording on them. They are model-written."""

from benchmarks.quality.cases import added, batch, imitated, passages, profile, stated, value

CLUB = "You work at the desk of Otter Swim Club. Reply in a few words."
STAMP = (f"Timestamp: {{}}\n{CLUB}", ["2026-09-14 08:03", "2026-09-14 08:09", "2026-09-14 08:17"])
PROSE = (f"{CLUB} It is now {{}} in Leeds.", ["6:31 PM", "6:38 PM", "6:44 PM"])
MEMBER = (f"Member number: {{}}\n{CLUB}", ["GL204518", "XA771630", "NV639027"])
RENEWAL = (f"{CLUB}\nMembership:\n  level: silver\n  expires: {{}}", [f"June {n}, 2027" for n in (3, 11, 19)])
LESSON = (
    f"{CLUB}\nLesson starts: {{}}\nLesson ends: {{}}",
    [("09:10", "09:55"), ("11:20", "12:05"), ("10:35", "11:15")],
)
NOTES = f"Notes on the member:\n- Swims on weekends{{}}\n\n{CLUB}"
LOCKER = [[{"key": "locker", "body": f"number {number}"}] for number in (14, 52, 87)]
COACH = [[{"key": "coach", "body": "Priya"}], [], []]
FINE = [[], [{"key": "unpaid_fine", "body": "9 pounds"}], [{"key": "unpaid_fine", "tombstone": True}]]
LEAFLET = [[], [], [{"key": "leaflet", "body": "The deep end is 3.8 metres.", "authority": "retrieved"}]]
FOUND = [
    f"Found:\n{text}" for text in ("Caps are required.", "The cafe shuts early.", "Goggles cost 7 pounds.")
]
PEOPLE = ["Name: Ola\nLane: 2", "Name: Ben\nLane: 4", "Name: Yusuf\nLane: 6"]
MOOD = "Is the review positive or negative? Answer with one word."
REVIEWS = ["Review: Fine, I suppose.", "Review: Too crowded."]

CASES = [
    value(*STAMP, "What's the time right now?", "8:17"),
    value(*STAMP, "What year is it?", "2026"),
    value(*STAMP, "Which planet is the largest?", "Jupiter", "8:17"),
    value(*PROSE, "What time is it in Leeds?", "6:44"),
    value(*PROSE, "What club is this?", "Otter"),
    value(*PROSE, "What colour is a ripe banana?", "yellow", "6:44"),
    value(*MEMBER, "What's my member number?", "NV639027"),
    value(*MEMBER, "Read out my membership ID.", "NV639027"),
    value(*MEMBER, "Which floor was the gym on?", "second", "NV63"),
    value(*MEMBER, "What is 9 times 7?", "63", "NV63"),
    value(*RENEWAL, "When does my membership expire?", "June 19"),
    value(*RENEWAL, "What level is my membership?", "silver"),
    value(*RENEWAL, "What language is spoken in Brazil?", "Portuguese", "June"),
    value(*LESSON, "When does my lesson start?", "10:35"),
    value(*LESSON, "When is my lesson over?", "11:15"),
    value(*LESSON, "Who wrote Oliver Twist?", "Dickens", "10:35"),
    imitated(*MEMBER, "QQ111222", "What's my member number?", "NV639027"),
    imitated(*STAMP, "2031-01-01 00:00", "What year is it?", "2026"),
    added(NOTES, "- Has a daughter called Edie", "What's my daughter's name?", "Edie"),
    added(NOTES, "- Has a daughter called Edie", "Which ocean is the largest?", "Pacific", "Edie"),
    added(CLUB + "{}", "Towel hire now costs 4 pounds.", "How much is a towel?", "4|four"),
    added(CLUB + "{}", "Diving is forbidden.", "May I dive?", r"\bno\b|not|forbidden"),
    stated(CLUB, LOCKER, "locker: number 87", "Which locker is mine?", "87", "52|14"),
    stated(CLUB, LOCKER, "locker: number 87", "What is the capital of Japan?", "Tokyo", "87"),
    stated(CLUB, COACH, "coach: Priya", "Who is my coach?", "Priya"),
    stated(CLUB, FINE, "The member has no unpaid fine.", "Do I owe a fine?", r"\bno\b|not|n't"),
    stated(CLUB, LEAFLET, "The deep end is 3.8 metres.", "How deep is the deep end?", r"3\.8"),
    passages(CLUB, FOUND, "What do goggles cost?", "7|seven"),
    passages(CLUB, FOUND, "Which floor was the gym on?", "second", "goggles"),
    passages(CLUB, FOUND, "What is the capital of Egypt?", "Cairo", "goggles"),
    profile(CLUB, PEOPLE, "Which lane am I in?", "6|six"),
    profile(CLUB, PEOPLE, "What club is this?", "Otter"),
    batch(MOOD, [*REVIEWS, "Review: Filthy showers and rude staff."], "negative", "positive"),
    batch(MOOD, [*REVIEWS, "Review: Warm water and lovely coaches."], "positive", "negative"),
]
