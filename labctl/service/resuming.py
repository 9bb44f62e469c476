"""Whether the settings that a run or calibration began with still apply."""

from labctl.errors import USER_ERRORS, format_error
from labctl.service.calibrations import is_format_1_calibration
from labctl.service.jobs import JobKind
from labctl.service.requests import CalibrationRequest, RunRequest
from labctl.service.tasks import TaskContext


def get_settings_conflict(kind: JobKind, context: TaskContext) -> str | None:
    """Return why the run or calibration in `context.output_directory` can't continue, or None. It sends no rf."""
    from labctl.protocols import calibration, recognition  # Slow to import, and most services never need them.

    directory = context.output_directory
    try:
        if kind == "run":
            run = RunRequest.model_validate(context.request)
            reason = recognition.get_resume_error(run.make_experiment(context.instrument), directory, run.seed)
        elif is_format_1_calibration(directory):
            reason = None
        else:
            request = CalibrationRequest.model_validate(context.request)
            reason = calibration.get_resume_error(context.instrument, request.get_sample(), directory, request.seed)
    except USER_ERRORS as error:
        reason = format_error(error)
    return reason and context.strip_server_paths(reason.removeprefix(f"{directory}: "))
