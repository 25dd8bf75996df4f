#!/usr/bin/env python
from tidegate.cli import main

if __name__ == "__main__":
    main()
