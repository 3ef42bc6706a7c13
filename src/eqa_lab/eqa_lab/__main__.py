"""`python -m eqa_lab` is `eqa`."""

from eqa_lab.cli import main

if __name__ == "__main__":
    main()
