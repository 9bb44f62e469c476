from labctl.cli.output import JsonFlag
from labctl.cli.runs import OutOption, SeedOption, print_result, show_progress


def demo(out: OutOption = None, seed: SeedOption = None, as_json: JsonFlag = False) -> None:
    """Run the paper's ten cases on the virtual spectrometer.

    \b
    Example:
      labctl demo --out first-run
    """
    from labctl.protocols import recognition

    with show_progress() as listener:
        result = recognition.demo(out, seed=seed, listener=listener)
    print_result(result, as_json)
