from sundry import text


def test_slug_words():
    assert text.slug("Hello, World!") == "hello-world"


def test_slug_digits():
    assert text.slug("Top 10/20") == "top-10-20"


def test_slug_no_letters():
    assert text.slug("?!") == ""


def test_shorten_long():
    assert text.shorten("one two", 5) == "one."


def test_shorten_exact():
    assert text.shorten("one", 3) == "one"


def test_shorten_mid_word():
    assert text.shorten("abcdef", 4) == "abc."


def test_initials_words():
    assert text.initials("read only memory") == "ROM"


def test_initials_hyphen():
    assert text.initials("last-in first-out") == "LIFO"


def test_initials_empty():
    assert text.initials("") == ""


def test_is_palindrome_phrase():
    assert text.is_palindrome("Never odd or even") is True


def test_is_palindrome_capital():
    assert text.is_palindrome("Level") is True


def test_is_palindrome_other():
    assert text.is_palindrome("lever") is False


def test_snake_case_camel():
    assert text.snake_case("RedBlackTree") == "red_black_tree"


def test_snake_case_mixed():
    assert text.snake_case("toList") == "to_list"


def test_snake_case_plain():
    assert text.snake_case("plain") == "plain"


def test_wrap_two_lines():
    assert text.wrap("a bb ccc", 4) == ["a bb", "ccc"]


def test_wrap_long_word():
    assert text.wrap("abcdef g", 3) == ["abcdef", "g"]


def test_wrap_empty():
    assert text.wrap("", 3) == []


def test_common_prefix_some():
    assert text.common_prefix("flower", "flown") == "flow"


def test_common_prefix_none():
    assert text.common_prefix("cat", "bat") == ""


def test_common_prefix_whole():
    assert text.common_prefix("in", "inner") == "in"


def test_is_balanced_nested():
    assert text.is_balanced("(a(b))") is True


def test_is_balanced_open():
    assert text.is_balanced("((") is False


def test_is_balanced_backwards():
    assert text.is_balanced(")(") is False


def test_caesar_forward():
    assert text.caesar("abc", 1) == "bcd"


def test_caesar_wraps():
    assert text.caesar("z!", 2) == "b!"


def test_caesar_back():
    assert text.caesar("b a", -1) == "a z"


def test_plural_one():
    assert text.plural(1, "box") == "1 box"


def test_plural_hissing():
    assert text.plural(2, "box") == "2 boxes"


def test_plural_none():
    assert text.plural(0, "cat") == "0 cats"
