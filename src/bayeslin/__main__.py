"""`python -m bayeslin` is the `bayeslin` command."""

from bayeslin.cli import main

if __name__ == "__main__":
    main()
