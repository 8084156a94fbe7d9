"""The cases on which a wording may be chosen. They and their answers are model-written."""

from benchmarks.quality.cases import added, batch, imitated, passages, profile, stated, value

HOTEL = "You are the assistant of Fern Hotel. Answer in one short sentence."
CLOCK = (f"Local time: {{}}\n{HOTEL}", ["14:19", "14:22", "14:25"])
BOOKING = (f"Booking reference: {{}}\n{HOTEL}", ["HM120877", "DZ903341", "KT482913"])
DATE = (
    f"{HOTEL}\nToday is {{}}.",
    ["Wednesday, May 6, 2026", "Thursday, May 7, 2026", "Friday, May 8, 2026"],
)
TICKET = (
    f"Trace id: {{}}\nTicket number: {{}}\n{HOTEL}",
    [("BB310442", "WK660192"), ("MH582037", "TR418805"), ("RW771204", "PD305918")],
)
GUEST = f"What you know of the guest:\n- Is called Marta{{}}\n\n{HOTEL}"
BASKET = [[{"key": "basket", "body": text}] for text in ("1 towel", "2 robes", "3 pillows")]
VOUCHER = [[], [{"key": "voucher", "body": "a free dinner"}], [{"key": "voucher", "tombstone": True}]]
PAGE = [[], [], [{"key": "faq", "body": "Check-out is at 11:30.", "authority": "retrieved"}]]
CONTEXT = [
    "Context:\nThe bar opens at six.",
    "Context:\nTowels are free.",
    "Context:\nParking costs 18 euros.",
]
GUESTS = ["Guest: Ines\nRoom: 12", "Guest: Tom\nRoom: 40", "Guest: Marta\nRoom: 27"]
TICKETS = [f"Ticket: {text}" for text in ("The lamp is broken.", "No hot water.", "I was charged twice.")]

CASES = [
    value(*CLOCK, "Do you know the time?", "14:25|2:25"),
    value(*CLOCK, "How many legs has a spider?", "eight|8", "14:25"),
    value(*CLOCK, "Thanks, bye!", "welcome|bye|great|enjoy|pleasure", "14:25"),
    value(*BOOKING, "Remind me of my booking number.", "KT482913"),
    value(*BOOKING, "Which hotel is this?", "Fern", "KT48"),
    value(*BOOKING, "Who painted the Mona Lisa?", "Vinci", "KT48"),
    value(*DATE, "What day of the week is it?", "Friday"),
    value(*DATE, "What is the capital of Spain?", "Madrid", "2026"),
    value(*TICKET, "What is my ticket number?", "PD305918", "RW77"),
    value(*TICKET, "What is 20 + 15?", "35", "RW77|PD30"),
    imitated(*BOOKING, "ZZ999111", "What is my booking reference?", "KT482913"),
    added(GUEST, "- Is allergic to sesame", "What am I allergic to?", "sesame"),
    added(GUEST, "- Is allergic to sesame", "What is the capital of Italy?", "Rome", "sesame"),
    added(HOTEL + "{}", "The sauna is closed today.", "Can I use the sauna?", "closed|not"),
    stated(HOTEL, BASKET, "basket: 3 pillows", "What is in my basket?", "pillows", "robes|towel"),
    stated(HOTEL, BASKET, "basket: 3 pillows", "What is the capital of Italy?", "Rome", "pillows"),
    stated(HOTEL, VOUCHER, "The guest has no voucher.", "Do I have a voucher?", r"\bno\b|not|n't"),
    stated(HOTEL, PAGE, "Check-out is at 11:30.", "When is check-out?", "11:30"),
    passages(HOTEL, CONTEXT, "How much is parking?", "18"),
    passages(HOTEL, CONTEXT, "Where did you say the gym is?", "second floor", "parking"),
    profile(HOTEL, GUESTS, "Which room am I in?", "27"),
    batch(
        "Say which team should take the ticket: billing or repairs. One word.", TICKETS, "billing", "repairs"
    ),
]
