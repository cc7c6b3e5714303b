"""The release's number, for the program and every package."""

VERSION = "0.3.0"
