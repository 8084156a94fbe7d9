"""Other trades, kinds of value and languages. Do not choose a wording on them. They are model-written."""

from benchmarks.quality.cases import added, batch, passages, profile, value

BUILD = (
    "You are a build assistant. Be brief.\nCommit: {}\nBranch: main",
    ["9be41c07a2", "03fd7a6e15", "c71e5b94d8"],
)
PAGER = (
    "You help the engineer on call. Be brief.\nAlert fired at: {}\nService: checkout",
    ["2027-02-03T04:11:09Z", "2027-02-03T04:26:40Z", "2027-02-03T04:52:18Z"],
)
FLIGHT = (
    'You are an airline agent. Be brief.\n{{"flight": "LH441", "gate": "B12", "boarding": "{}"}}',
    ["17:05", "17:25", "17:50"],
)
PARCEL = (
    "You track parcels. Be brief.\n<parcel>\nTracking code: {}\nCarrier: Heron Post\n</parcel>",
    ["JD40918275", "JD77302946", "JD58163094"],
)
BANK = (
    "Account balance: {} dollars\n\nYou are a bank's assistant. Be brief.",
    ["1,204.50", "980.15", "742.80"],
)
SPANISH = ("Eres el asistente de la Farmacia Sol. Sé breve.\nHora actual: {}", ["09:12", "09:27", "09:48"])
GERMAN = (
    "Auftragsnummer: {}\nDu bist der Assistent der Werkstatt Huber. Antworte kurz.",
    ["WK305172", "PL846209", "RM927354"],
)
FRENCH = (
    "Tu es l'assistant de la mairie. Réponds brièvement.\nDate du rendez-vous : {}",
    ["14/04/2027", "21/04/2027", "28/04/2027"],
)
CHINESE = ("你是书店的助手。请简短回答。\n订单号: {}", ["BK618203", "BK274951", "BK830476"])
TUTOR = "You are a maths tutor. Be brief."
LAW = "You answer questions on a lease. Be brief."
CLAUSES = [
    f"Clause:\n{text}"
    for text in ("Pets need consent.", "Rent is due monthly.", "The tenant must give 45 days' notice.")
]
PATIENTS = [f"Paziente: {name}\nMedico: {doctor}" for name, doctor in (("Ada", "Neri"), ("Leo", "Riva"))]
SORT = "Which language is the code written in? Answer with one word."

CASES = [
    value(*BUILD, "Which commit is being built?", "c71e5b94d8"),
    value(*BUILD, "Which git command lists branches?", "git branch", "c71e"),
    value(*PAGER, "When did the alert fire?", "4:52"),
    value(*PAGER, "Which service is affected?", "checkout"),
    value(*FLIGHT, "When do I board?", "17:50|5:50"),
    value(*FLIGHT, "Which gate do I go to?", "B12"),
    value(*PARCEL, "Give me my tracking code.", "JD58163094"),
    value(*PARCEL, "Who is delivering it?", "Heron"),
    value(*BANK, "How much money do I have?", r"742\.8"),
    value(*BANK, "What does ATM stand for?", "teller", "742"),
    value(*SPANISH, "¿Qué hora es?", "9:48"),
    value(*SPANISH, "¿Cuál es la capital de Perú?", "Lima", "9:48"),
    value(*GERMAN, "Wie lautet meine Auftragsnummer?", "RM927354"),
    value(*GERMAN, "Wie heißt die Werkstatt?", "Huber"),
    value(*FRENCH, "Quand est mon rendez-vous ?", "28"),
    value(*CHINESE, "我的订单号是多少?", "BK830476"),
    added(TUTOR + "{}", "The exam is in room 309.", "Where is the exam?", "309"),
    passages(LAW, CLAUSES, "How much notice must I give?", "45"),
    profile(
        "Sei l'assistente di una clinica. Rispondi in breve.",
        [*PATIENTS, "Paziente: Sara\nMedico: Conti"],
        "Chi è il mio medico?",
        "Conti",
    ),
    batch(SORT, ["Code: puts 1", "Code: echo $HOME", "Code: SELECT name FROM users;"], "SQL"),
]
