"""`python -m par_train` is `par-train`, in the form that `torchrun` starts."""

from par_train.cli.train import main

main(prog_name="par-train")
