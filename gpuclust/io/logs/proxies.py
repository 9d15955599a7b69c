"""Which of a line's two addresses is the visitor's."""

from gpuclust.errors import InputError, option
from gpuclust.io.database import Database

_FIRST_OF_TWO = '%h %l %l %u %t "%r" %>s %b "%{Referer}i" "%{User-Agent}i"'
_FEW = 20  # addresses, as of a pool of servers or load balancers
_LOCAL = r"(?:10|127|192\.168|172\.(?:1[6-9]|2\d|3[01]))\.[\d.]+|::1|f[cd]\w\w:.*|unix:"

_PAIRS = f"""
CREATE TABLE pairs AS SELECT DISTINCT name, forwarded, agent, in_doubt FROM senders WHERE name <> forwarded;
SELECT count(DISTINCT name), count(DISTINCT forwarded), count(DISTINCT (name, forwarded)), bool_or(in_doubt),
    avg(regexp_full_match(name, '{_LOCAL}')::INTEGER) > 0.5,
    avg(regexp_full_match(forwarded, '{_LOCAL}')::INTEGER) > 0.5,
    count(DISTINCT (name, agent)), count(DISTINCT (forwarded, agent))
FROM pairs"""


def see_past_proxies(database: Database, notes: list[str]) -> None:
    """Name visitors by the forwarded address, if the client is a proxy or a CDN."""
    [row] = database.connection.execute(_PAIRS).fetchall()
    clients, others, pairs, in_doubt, client_is_local, other_is_local, client_agents, other_agents = row
    if not pairs:
        return
    if _are_servers(clients, others) or _are_servers(others, clients):
        is_proxied = clients < others
    elif client_is_local or other_is_local or not in_doubt:
        is_proxied = not other_is_local
    elif pairs == clients == others:  # either gives the same visitors
        is_proxied = True
    else:  # a proxy passes on many browsers
        ratio = (client_agents / clients) / (other_agents / others)
        if 0.8 < ratio < 1.25:
            raise InputError(
                "the lines start with two addresses, and nothing shows which is the visitor's; mark it with %h, "
                f"as in {option('log_format', _FIRST_OF_TWO)} for the first"
            )
        is_proxied = ratio > 1
    if is_proxied:
        database.connection.execute("UPDATE senders SET name = forwarded WHERE forwarded NOTNULL")
        notes.append("The requests came through a proxy, so visitors' addresses were taken from X-Forwarded-For.")


def _are_servers(count: int, others: int) -> bool:
    return count <= _FEW and 5 * count < others
