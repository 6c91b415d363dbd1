"""Running `par-train` and reading its logs."""

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from par_train.cli.train import main as par_train
from support.commands import invoke_command


def run_training(*arguments):
    """Run `par-train` in this process, assert that it succeeds, and return its `Result`."""
    result = invoke_command(par_train, *arguments)
    assert result.exit_code == 0, result.output
    return result


def get_training_error(*arguments):
    """Run `par-train` in this process, assert that it fails, and return its standard error."""
    result = invoke_command(par_train, *arguments)
    assert result.exit_code == 1, result.output
    return result.stderr


def read_scalars(output_directory, loop_name, tag):
    """Return the values of `tag` in the TensorBoard log of `loop_name`, by step."""
    events = EventAccumulator(str(output_directory / "curves" / loop_name)).Reload()
    return {event.step: event.value for event in events.Scalars(tag)}
