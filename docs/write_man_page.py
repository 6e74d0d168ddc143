"""Prints the man page of the command whose path is given. All of it comes from --help, so it cannot go stale."""

import re
import subprocess
import sys


def ask(program: str, *words: str) -> list[list[str]]:
    """The paragraphs that the command prints, as lines."""
    text = subprocess.run([program, *words], check=True, capture_output=True, encoding="utf-8").stdout
    return [paragraph.splitlines() for paragraph in text.strip().split("\n\n")]


def escaped(text: str) -> str:
    return "\\&" + text.strip().replace("\\", "\\e").replace("-", "\\-").replace("'", "\\(aq")


def print_term(term: str, meaning: str) -> None:
    print(f".TP\n\\fB{escaped(term)}\\fR\n{escaped(meaning)}")


def print_terms(lines: list[str]) -> None:
    """A term is an option with any placeholder, or a variable. A line that has none continues the last."""
    for line in lines:
        if found := re.fullmatch(r"  (--\S+(?: [A-Z]\S*)?|\S+) +(.*)", line):
            print_term(*found.groups())
        else:
            print(escaped(line))


def print_command(program: str, name: str) -> None:
    (usage,), *paragraphs, (_, *options) = ask(program, name, "--help")
    print(f'.SS "{escaped(usage.removeprefix("Usage:"))}"')
    for paragraph in paragraphs:
        print(".PP", *map(escaped, paragraph), sep="\n")
    print_terms(options)


def main(program: str) -> None:
    (summary,), (usage,), (_, *commands), *paragraphs = ask(program, "--help")
    print(f'.TH NNTC 1 "" "{ask(program, "--version")[0][0]}" "User Commands"\n.nh\n.ad l')
    print(f".SH NAME\nnntc \\- {summary[0].lower()}{summary[1:].rstrip('.')}")
    print(f".SH SYNOPSIS\n{escaped(usage.removeprefix('Usage:'))}\n.SH COMMANDS")
    for line in commands:
        print_command(program, line.split()[0])
    for heading, *lines in paragraphs:
        if heading == "Environment:":
            print(".SH ENVIRONMENT")
            print_terms(lines)
        elif heading.endswith(":"):
            print(f".SH {heading[:-1].upper()}\n.nf", *map(escaped, lines), ".fi", sep="\n")
        else:
            print(".SH NOTES", *map(escaped, [heading, *lines]), sep="\n")


if __name__ == "__main__":
    main(sys.argv[1])
