import tomllib
from pathlib import Path

import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st

from labctl.errors import InputError
from labctl.settings.experiment import Experiment
from labctl.settings.sample import BUILT_IN, Sample, load_sample
from labctl.settings.setup import Setup

MANUAL_INSTRUMENT = Path(__file__).parents[1] / "protocols/manual.toml"
THREE_SPINS = """
name = "three spins"
j_hz = { Fb-Fa = 70, C-Fa = -298 }
C = { isotope = "13C", t1_s = 8 }
Fa = { isotope = "19F", ppm = -88, t1_s = 5 }
Fb = { isotope = "19F", ppm = -150, t1_s = 5 }
"""


def parse_sample(text):
    return Sample.from_table(tomllib.loads(text), "mine.toml")


def make_pair(j_hz):
    return Sample.model_validate(BUILT_IN["formate"].model_dump() | {"j_hz": j_hz})


def test_spins_are_ordered_by_gamma_and_then_as_in_the_file():
    system = parse_sample(THREE_SPINS).spin_system
    assert system.labels == ("Fa", "Fb", "C")
    assert system.couplings_hz == ((0, 70, -298), (70, 0, 0), (-298, 0, 0))


def test_spins_key_sets_the_order_in_any_letter_case():
    sample = parse_sample('SPINS = ["c", "FB", "fa"]' + THREE_SPINS.replace("C-Fa", '"c - FA"').replace("19F", "19f"))
    assert (sample.labels, sample.isotopes) == (("C", "Fb", "Fa"), ("13C", "19F"))
    assert sample.get_coupling_hz("Fa", "C") == -298
    assert [sample.get_file_tag(label) for label in sample.labels] == ["13c", "19f1", "19f2"]


def test_two_spin_samples_are_stored_as_release_0_1_stored_them():
    expected = {"name": "chloroform", "j_hz": 215.15, "1H": {"ppm": 7.6}, "13C": {"ppm": 76.0}}
    assert BUILT_IN["chloroform"].model_dump(exclude_none=True) == expected


@given(st.text("ab-._ /\"'<;\\α", min_size=1, max_size=8).filter(lambda label: label == label.strip()))
def test_any_label_survives_storage(label):
    table = tomllib.loads(THREE_SPINS)
    table |= {label: table.pop("Fa"), "j_hz": {f"Fb-{label}": 70, f"{label}-C": -298}}
    sample = Sample.from_table(table, "mine.toml")
    stored = dict(sorted(sample.model_dump(mode="json", exclude_none=True).items()))
    assert parse_sample(tomli_w.dumps(stored)).spin_system == sample.spin_system
    assert sample.get_coupling_hz(label, "C") == -298


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("{ Fb-Fa = 70, C-Fa = -298 }", "70", r"expected a table \[j_hz\]"),
        ("Fb-Fa", "Fb-Fc", "'Fb-Fc' is not one pair of the spins Fa, Fb, C"),
        ("Fb-Fa = 70", "Fb-Fa = 70, Fa-Fb = -70", "given twice"),
        ("Fb-Fa = 70, ", "", "Fb has no coupling"),
        ("= 70", '= "x"', "j_hz.Fb-Fa: input should be a valid number"),
        ("ppm = -150, ", "", "Fa and Fb share a channel"),
        ('"13C"', '"2H"', "C.isotope: '2H' is not a supported isotope"),
        ('isotope = "13C", ', "", "needs its isotope"),
        ("C = {", "W = {", "can't label a spin"),
        ("Fb = {", "FA = {", "given twice"),
        ("name =", 'spins = ["Fa", "C"]\nname =', "expected each of C, Fa, Fb once"),
        ("name =", "".join(f'H{n}.isotope = "1H"\n' for n in range(5)) + "name =", "8 spin tables.*2 to 7.*fourfold"),
    ],
)
def test_invalid_samples_are_rejected_with_the_cause(old, new, cause):
    with pytest.raises(InputError, match=rf"mine\.toml: .*{cause}"):
        parse_sample(THREE_SPINS.replace(old, new))


def test_built_in_names_take_hyphens():
    assert load_sample("Dimethyl-Phosphite").isotopes == ("1H", "31P")


def test_missing_channel_is_named_before_any_program_exists():
    with pytest.raises(InputError, match=r"manual\.toml: .*needs a 31P channel, but the instrument has only 1H, 13C"):
        Setup.resolve(Experiment(sample="dimethyl phosphite", instrument=str(MANUAL_INSTRUMENT)))


def test_spectral_width_covers_all_like_spins():
    setup = Setup.resolve(Experiment(sample=parse_sample(THREE_SPINS), scans={"19f": 2, "Fb": 3, "C": 0}))
    channel = setup.config.channels["19F"]
    assert channel.carrier_hz == pytest.approx(-119 * channel.mhz)
    assert setup.offsets_hz == pytest.approx({"Fa": 31 * channel.mhz, "Fb": -31 * channel.mhz, "C": 0})
    assert (setup.get_spectral_width_hz("19F"), setup.get_point_count("19F")) == (16000, 32768)
    assert (setup.get_spectral_width_hz("13C"), setup.get_point_count("13C")) == (2000, 4096)
    assert [setup.get_scan_count(label) for label in setup.sample.labels] == [2, 3, 0]


@pytest.mark.parametrize(("j_hz", "scale"), [(195, 1), (215.15, 1), (90, 0.5), (-330, 1.5)])
def test_paper_ramp_scales_with_the_coupling(j_hz, scale):
    schedule = Setup.resolve(Experiment(sample=make_pair(j_hz))).make_schedule(-1, (1, 0))
    sign = 1 if j_hz > 0 else -1
    assert sum(step.duration_s for step in schedule) == pytest.approx(0.05 / scale, rel=1e-3)
    assert (schedule[0].fields_hz[0], schedule[0].offset_hz) == pytest.approx((-597 * scale * sign, 100 * scale * sign))


def test_given_ramp_values_are_not_scaled():
    ramp = {"duration_ms": 50, "peak_hz": 600, "offset_hz": 100}
    setups = (Setup.resolve(Experiment(sample=make_pair(j_hz), ramp=ramp)) for j_hz in (195, 697))
    assert len({setup.make_schedule(1, (0, 1)) for setup in setups}) == 1


def test_scaled_ramp_beyond_the_limits_names_the_tuned_ramp():
    setup = Setup.resolve(Experiment(sample=make_pair(697), instrument=str(MANUAL_INSTRUMENT)))
    with pytest.raises(InputError, match=r'long_pulse_hz = .*Set ramp = "tuned"'):
        setup.make_schedule(1, (0, 1))
