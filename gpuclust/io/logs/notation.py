"""Log formats in the notation of nginx or Apache, as patterns that cut a line into its variables."""

import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from gpuclust.errors import InputError, parameter
from gpuclust.io.logs.cells import ADDRESS

_ELB = (
    "$time_iso8601 $balancer $remote_addr:$remote_port $target $timers $status $target_status $received $sent "
    '"$request" "$http_user_agent"'
)
_ENVOY = (
    '[$time_iso8601] "$request" $status $flags $counters "$http_x_forwarded_for" "$http_user_agent" "$request_id" '
    '"$http_host" "$upstream"'
)

# Each server's default. A line may have more before and after; of two that fit, the first is taken.
KNOWN_FORMATS = {
    "AWS ALB": f"$scheme {_ELB}",
    "AWS ELB": _ELB,
    "AWS S3": '$owner $http_host [$time_local] $remote_addr $requester $request_id $operation $key "$request" $status '
    "$error $sent $size $total_time $turn_around $referrer $agent",
    "HAProxy": '$remote_addr:$remote_port [$time_local] $frontend $backend $timings $status $forwarded_for "$request"',
    "Istio": f"{_ENVOY} $cluster $source $local $remote_addr",
    "Envoy": _ENVOY,
}

_QUOTED = r'(?:[^"\\]|\\.)*'
# What a variable can hold where no quotes or brackets enclose it.
_SHAPES = {
    "time_local": r"\d\S+(?: [+-]\d{4})?",
    "time_iso8601": r"\d{4}-\S+",
    "request": r"\S+(?: \S+(?: HTTP/[\d.]+)?)?",
    "uri": r'[^\s?"]*',
    "status": r"-?\d{1,3}|-",
    "remote_addr": r"\S+",
    "remote_port": r"\d+",
    "http_user_agent": r".*",
    **dict.fromkeys(["host", "http_host", "server_name"], r'[^\s/"]*'),
    # These are no variables of nginx.
    "timers": r"[-.\d]+ [-.\d]+ [-.\d]+",
    "counters": r"[-\d]+ [-\d]+ [-\d]+ [-\d]+",
    "flags": r".*?",
    **dict.fromkeys(["referrer", "agent"], rf'(?:-|"(?P<>{_QUOTED})")'),
    "forwarded_for": rf'(?:[^"]*?[{{|](?P<>{ADDRESS})[,|}}])?[^"]*?',  # among the headers that HAProxy captures
}
_APACHE_LETTERS = {
    "h": "remote_addr",
    "a": "remote_addr",
    "u": "remote_user",
    "r": "request",
    "m": "request_method",
    "U": "uri",
    "q": "args",
    "s": "status",
    "v": "server_name",
    "V": "server_name",
}
_APACHE_PREFIXES = {"i": "http_", "C": "cookie_", "e": "", "n": ""}
_APACHE = r"%[<>]?!?[\d,]*(?:\{(?P<argument>[^}]*)\})?[<>]?(?P<letter>\^..|[a-zA-Z%])"
_NGINX = r"\$(?:\{(?P<braced>\w+)\}|(?P<name>\w+))"


@dataclass(frozen=True)
class LineFormat:
    names: list[str]  # of the variables
    written: list[str]  # each as the format spells it
    pieces: list[str]  # the pattern of each variable, with the text before it; and then of the text after the last

    def pattern(self, captured: Sequence[int], variables: int | None = None) -> str:
        """For RE2. The variable at position 3 is the group v3. A prefix, as syslog adds, is passed over."""
        pieces = [
            piece.replace("(?P<>", f"(?P<v{position}>" if position in captured else "(?:")
            for position, piece in enumerate(self.pieces[:variables])
        ]
        return r'^(?:[^"]*?\s)??' + "".join(pieces)

    def cut(self, lines: list[str], variables: int | None = None) -> list[dict[str, str]]:
        """The variables of each line that fits the format, or its first few `variables`."""
        pattern = self.pattern(range(len(self.names)), variables)
        return pc.extract_regex(pa.array(lines, pa.string()), pattern).drop_null().to_pylist()

    def misfit(self, lines: list[str]) -> str:
        """Where the format parts from all of `lines`."""
        count = next((count for count in range(len(self.names), 0, -1) if self.cut(lines, count)), 0)
        return f"fits them only as far as {self.written[count - 1]}" if count else "does not fit their first field"


def line_format(notation: str) -> LineFormat:
    """`notation` is a format, or the whole LogFormat or log_format line of a server's configuration."""
    notation = _without_directive(notation).replace('\\"', '"').replace("\\t", "\t")
    variables = list(re.finditer(_NGINX, notation)) or list(re.finditer(_APACHE, notation))
    names, written, pieces = [], [], []
    end = 0
    for variable in variables:
        if variable[0] == "%%":
            continue
        before, after, end = notation[end : variable.start()], notation[variable.end() :], variable.end()
        name, shape = _apache(variable) if variable[0].startswith("%") else (variable["braced"] or variable["name"], "")
        if not shape:
            shape = _shape(name, after, is_quoted=notation.count('"', 0, variable.start()) % 2 == 1)
        names.append(name.lower())
        written.append(variable[0])
        pieces.append(_literal(before) + (shape if "(?P<>" in shape else f"(?P<>{shape})"))
    if not names:
        raise InputError(
            f"{parameter('log_format')} needs Apache's or nginx's notation, "
            "as in '%h %l %u %t \"%r\" %>s' or "
            "'$remote_addr [$time_local] \"$request\"'; put it in single quotes"
        )
    return LineFormat(names, written, [*pieces, _literal(notation[end:]) + r"(?:\s|$)"])


def _without_directive(notation: str) -> str:
    with suppress(ValueError):
        match shlex.split(notation.strip().removesuffix(";")):
            case ["LogFormat", text, *_]:
                return text
            case ["log_format", _, *texts]:
                return "".join(text for text in texts if not text.startswith("escape="))
            case texts if notation.lstrip().startswith("'"):
                return "".join(texts)
    return notation.strip()


def _apache(variable: re.Match[str]) -> tuple[str, str]:
    """The variable's name in nginx, and its pattern if the name does not tell it."""
    letter, argument = variable["letter"], variable["argument"]
    if letter == "t" and not argument:
        return "time_local", r"\[(?P<>[^\]]*)\]"
    if letter == "t":
        is_part = re.fullmatch(r"(begin:|end:)?([mu]sec_frac|%[zZ])", argument)
        return "time_part" if is_part else "time", r"[^\"]+?" + r"\s+\S+?" * argument.count(" ")
    if argument and letter in _APACHE_PREFIXES:
        return _APACHE_PREFIXES[letter] + argument.lower().replace("-", "_"), ""
    return _APACHE_LETTERS.get(letter, variable[0]), ""


def _shape(name: str, after: str, is_quoted: bool) -> str:
    """A variable ends at the character that follows it."""
    if is_quoted and after.startswith('"'):
        return _QUOTED
    if name in ("remote_addr", "status") or (after[:1] in " $%" and name in _SHAPES):
        return _SHAPES[name]
    if after[:1] in " $%":
        return r'[^\s"]*' if is_quoted else r"\S*?" if after[:1] in ("$", "%") else r"(?:\S+, )*\S*"
    return rf"[^{_literal(after[0])}\n]*" if after[0].isascii() else ".*?"


def _literal(text: str) -> str:
    """Any run of spaces may stand for a space."""
    escaped = re.sub(r"[!-/:-@\[-`{-~]", lambda mark: "\\" + mark[0], text.replace("%%", "%"))
    return re.sub(" +", r"[ \\t]+", escaped)
