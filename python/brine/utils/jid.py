"""Job ids."""

import calendar
import re
from datetime import datetime, timezone
from typing import Any

_JID = re.compile(r"(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)(\d{6})(?:_.+)?")


def gen_jid(opts: Any = None) -> str:
    return datetime.now(timezone.utc).strftime("%Y%m%d%H%M%S%f")


def is_jid(jid: Any) -> bool:
    return isinstance(jid, str) and _JID.fullmatch(jid) is not None


def jid_to_time(jid: Any) -> str:
    """Empty for what is no job id."""
    found = _JID.fullmatch(str(jid))
    if not found:
        return ""
    year, month, day, hour, minute, second, micros = found.groups()
    date = f"{year}, {calendar.month_abbr[int(month)]} {day}"
    return f"{date} {hour}:{minute}:{second}.{micros}"
