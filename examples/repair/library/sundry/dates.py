"""Functions on dates and times of day."""


def is_leap(year):
    """Whether the year has a 29 February."""
    if year % 400 == 0:
        return True
    if year % 100 == 0:
        return False
    return year % 4 == 0


def days_in(year, month):
    """The length of a month."""
    if month == 2:
        return 29 if is_leap(year) else 28
    if month in (4, 6, 9, 11):
        return 30
    return 31


def day_of_year(year, month, day):
    """1 for 1 January."""
    total = day
    for earlier in range(1, month):
        total += days_in(year, earlier)
    return total


def tomorrow(year, month, day):
    """The next date."""
    day += 1
    if day > days_in(year, month):
        month, day = month + 1, 1
    if month > 12:
        year, month = year + 1, 1
    return year, month, day


def add_months(year, month, day, months):
    """The same day some months on, or that month's last."""
    year, month = divmod(year * 12 + month - 1 + months, 12)
    month += 1
    day = min(day, days_in(year, month))
    return year, month, day


def age(born, today):
    """Whole years between two dates."""
    years = today[0] - born[0]
    if today[1:] < born[1:]:
        years -= 1
    return years


def parse_clock(text):
    """`h:mm:ss`, `m:ss` or `s` in seconds."""
    seconds = 0
    for part in text.split(":"):
        seconds *= 60
        seconds += int(part)
    return seconds


def format_clock(seconds):
    """Seconds as `m:ss`, or `h:mm:ss` from an hour on."""
    minutes, seconds = divmod(seconds, 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}:{minutes:02d}:{seconds:02d}"
    return f"{minutes}:{seconds:02d}"
