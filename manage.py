#!/usr/bin/env python
from visto.cli import main

if __name__ == "__main__":
    main()
