"""Plan ids are UUIDv7, so that an id tells when its call was made."""

import os


def new_plan_id(now: float) -> str:
    digits = f"{int(now * 1000):012x}{os.urandom(10).hex()}"
    variant = "89ab"[int(digits[16], 16) & 3]
    return f"{digits[:8]}-{digits[8:12]}-7{digits[13:16]}-{variant}{digits[17:20]}-{digits[20:]}"
