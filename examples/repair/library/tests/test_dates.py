from sundry import dates


def test_is_leap_fourth():
    assert dates.is_leap(2024) is True


def test_is_leap_century():
    assert dates.is_leap(1900) is False


def test_is_leap_fourth_century():
    assert dates.is_leap(2000) is True


def test_days_in_leap_february():
    assert dates.days_in(2024, 2) == 29


def test_days_in_april():
    assert dates.days_in(2023, 4) == 30


def test_days_in_july():
    assert dates.days_in(2023, 7) == 31


def test_day_of_year_march():
    assert dates.day_of_year(2023, 3, 1) == 60


def test_day_of_year_last():
    assert dates.day_of_year(2024, 12, 31) == 366


def test_day_of_year_first():
    assert dates.day_of_year(2023, 1, 1) == 1


def test_tomorrow_mid_month():
    assert dates.tomorrow(2023, 5, 9) == (2023, 5, 10)


def test_tomorrow_month_end():
    assert dates.tomorrow(2023, 2, 28) == (2023, 3, 1)


def test_tomorrow_year_end():
    assert dates.tomorrow(2023, 12, 31) == (2024, 1, 1)


def test_add_months_short_month():
    assert dates.add_months(2023, 1, 31, 1) == (2023, 2, 28)


def test_add_months_next_year():
    assert dates.add_months(2023, 11, 5, 3) == (2024, 2, 5)


def test_add_months_back():
    assert dates.add_months(2023, 5, 31, -1) == (2023, 4, 30)


def test_age_birthday():
    assert dates.age((2000, 6, 1), (2020, 6, 1)) == 20


def test_age_day_before():
    assert dates.age((2000, 6, 2), (2020, 6, 1)) == 19


def test_age_infant():
    assert dates.age((2019, 12, 1), (2020, 1, 1)) == 0


def test_parse_clock_hours():
    assert dates.parse_clock("1:01:05") == 3665


def test_parse_clock_minutes():
    assert dates.parse_clock("2:30") == 150


def test_parse_clock_seconds():
    assert dates.parse_clock("45") == 45


def test_format_clock_hours():
    assert dates.format_clock(3665) == "1:01:05"


def test_format_clock_whole_hour():
    assert dates.format_clock(7200) == "2:00:00"


def test_format_clock_minutes():
    assert dates.format_clock(150) == "2:30"
