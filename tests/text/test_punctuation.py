import pytest

from regard.text.punctuation import respaced, without_added_stop


@pytest.mark.parametrize(
    "text",
    ["Nimm 'make' oder 'so geht's', 'rechts'.", "Nimm .NET mit !important und ein .22-Gewehr."],
)
def test_spaces_that_the_tokenizer_took_come_back(text):
    joined = text.replace(" '", "'").replace(" .", ".").replace(" !", "!")
    assert respaced(text, joined) == text


@pytest.mark.parametrize(
    "text", ["It's the dogs' bowl.", "Bei 'McDonald's' gibt's das.", "Das Ohm'sche Gesetz ('U') in ASP.NET"]
)
def test_apostrophes_get_no_space(text):
    assert respaced(text, text) == text


@pytest.mark.parametrize(
    ("source", "translation", "expected"),
    [
        ("Paste it here", "Fügen Sie es ein.", "Fügen Sie es ein"),
        ('Add "it"', 'Füge "es" hinzu.', 'Füge "es" hinzu'),
        ("See line 5", "Siehe Zeile 5.", "Siehe Zeile 5"),
        ("If it rains,", "Wenn es regnet.", "Wenn es regnet,"),
        ("Your file:", "Ihre Datei.:", "Ihre Datei:"),
        ("Done.", "Fertig.", None),
        ('Say "stop."', 'Sag "Halt".', None),
        ("Wait", "Warten...", None),
        ("About 5 million", "Rund 5 Mio.", None),
        ("On the 3rd", "Am 3.", None),
        ("Pens and so on", "Stifte usw.", None),
        ("Dot", ".", None),
    ],
)
def test_a_stop_that_the_source_lacks_goes_unless_it_shortens_a_word(source, translation, expected):
    assert without_added_stop(source, translation, ("en", "de")) == (expected or translation)
