import pytest


@pytest.mark.parametrize(
    "arguments",
    [
        ["spectrum", "1", "--range", 1, 2, "--range", 3, 4],
        ["spectrum", "1", "--lb", 1, "--broadening=2"],
        ["spectrum", "1", "--reverse", "--no-reverse"],
        ["study", "gap", "--out", "a", "--out", "b"],
    ],
)
def test_an_option_given_twice_is_refused(cli, arguments):
    result = cli(*arguments)
    assert result.status == 2 and "is given 2 times" in result.err


def test_a_repeated_flag_loses_nothing(cli, tmp_path):
    assert "no such file" in cli("spectrum", tmp_path / "absent", "--json", "--json").err
