"""Functions on strings."""


def slug(title):
    """Lower-case words joined by hyphens."""
    letters = ""
    for character in title.lower():
        if character.isalnum():
            letters += character
        else:
            letters += " "
    return "-".join(letters.split())


def shorten(text, width):
    """At most `width` characters, ending in a dot if it was cut."""
    if len(text) <= width:
        return text
    kept = text[: width - 1]
    return kept.rstrip() + "."


def initials(name):
    """The capitalised first letter of each word."""
    letters = []
    name = name.replace("-", " ")
    for word in name.split():
        letters.append(word[0].upper())
    return "".join(letters)


def is_palindrome(text):
    """Whether its letters read the same both ways."""
    text = text.lower()
    letters = [character for character in text if character.isalpha()]
    return letters == letters[::-1]


def snake_case(name):
    """A CamelCase name in snake_case."""
    result = ""
    for index, character in enumerate(name):
        if index and character.isupper():
            result += "_"
        result += character.lower()
    return result


def wrap(text, width):
    """Lines of whole words, each as full as fits."""
    lines = []
    for word in text.split():
        if lines and len(lines[-1]) + 1 + len(word) <= width:
            lines[-1] += " " + word
        else:
            lines.append(word)
    return lines


def common_prefix(first, second):
    """What both begin with."""
    length = 0
    for left, right in zip(first, second, strict=False):
        if left != right:
            break
        length += 1
    return first[:length]


def is_balanced(text):
    """Whether its round brackets match."""
    depth = 0
    for character in text:
        depth += (character == "(") - (character == ")")
        if depth < 0:
            return False
    return depth == 0


def caesar(text, shift):
    """Move each lower-case letter along the alphabet."""
    moved = []
    for character in text:
        if "a" <= character <= "z":
            character = chr((ord(character) - 97 + shift) % 26 + 97)
        moved.append(character)
    return "".join(moved)


def plural(count, noun):
    """A count with its noun."""
    if count == 1:
        return f"1 {noun}"
    if noun.endswith(("s", "x", "ch")):
        noun += "e"
    return f"{count} {noun}s"
