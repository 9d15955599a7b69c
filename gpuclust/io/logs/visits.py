"""Requests to visitors, pages and the time spent on each. Sums are integers, so no order of lines changes a bit."""

import numpy as np

from gpuclust.io.database import Database, literal

VISIT_GAP_MS = 30 * 60 * 1000
LEAST_DWELL_MS = 1000

_ASSETS = """css js mjs map json webmanifest wasm xml rss atom gif jpg jpeg jpe png apng webp avif svg svgz ico cur bmp
    tif tiff xbm woff woff2 ttf otf eot swf class axd mp3 wav ogg au m4a mp4 m4v m4s mpg mpeg mov avi flv webm m3u8
    vtt"""
_ROBOTS = r"""bot\b robot bot[_\d] crawl spider slurp scrap archiver fetch feed \brss subscribers https?:// \w@\w+\.
    ^curl ^wget python ^java ^go-http ^ruby ^php ^perl libwww lwp- http_?client http_request ^axios ^node guzzle
    headless phantomjs lighthouse preview monitor uptime pingdom health-?check kube-probe check_http nagios zabbix
    prometheus validator link.?check sleuth scanner zgrab masscan nmap nikto sqlmap nutch httrack apachebench postman
    facebookexternalhit mediapartners googleother inspectiontool ^whatsapp embedly internal.dummy ^chef.client"""
_INDEX_PAGE = r"(?i)/(?:index|default)\.(?:s?html?|php\d?|aspx?|jsp|cgi|cfm)$"

# A phone called Cubot is no robot.
_VISITORS = f"""
CREATE TABLE robot_agents AS
SELECT agent FROM (SELECT DISTINCT agent FROM senders)
WHERE regexp_matches(replace(lower(agent), 'cubot', ''), {literal("|".join(_ROBOTS.split()))});

CREATE TABLE identities AS
SELECT sender, name, CASE WHEN anonymous THEN agent ELSE '' END AS device, site, first_time,
    agent IN (FROM robot_agents)
        OR sender IN (SELECT sender FROM requests JOIN asks USING (ask) WHERE is_robots_file(target)) AS robot
FROM senders JOIN (SELECT sender, min(time) AS first_time FROM requests GROUP BY sender) USING (sender);

CREATE TABLE visitors AS
SELECT name, device, CASE WHEN device = '' THEN name ELSE name || ' ' || device END AS id, bool_or(robot) AS robot,
    min(first_time) AS first_time, min(sender) AS visitor
FROM identities GROUP BY name, device"""

_TARGETS = rf"""
CREATE TABLE targets AS
SELECT target, nullif(host, '') AS host, row_number() OVER () AS address,
    regexp_matches(path, '(?i)\.({"|".join(_ASSETS.split())})$') OR starts_with(path, '/_next/') AS asset,
    regexp_replace(path, '{_INDEX_PAGE}', '/') || query AS page
FROM (
    SELECT target, url.host, decoded(coalesce(nullif(url.path, ''), '/')) AS path,
        decoded(rtrim(url.query, '?')) AS query
    FROM (
        SELECT target, regexp_extract(
            regexp_replace(target, '(?i);jsessionid=[^?]*|#([^/!].*)?$', '', 'g'),
            '(?is)^(?:https?://([^/?]*))?([^?]*)(.*)', ['host', 'path', 'query']) AS url
        FROM (SELECT DISTINCT target FROM asks)))"""

_MACROS = r"""
CREATE MACRO is_robots_file(t) AS
    CASE WHEN contains(t, '/robots.txt') THEN regexp_matches(t, '^(https?://[^/]*)?/robots\.txt(\?|$)') ELSE false END;
CREATE MACRO decoded(t) AS nfc_normalize(coalesce(try(url_decode(replace(replace(t, '\x', '%'), '+', '%2B'))), t));
CREATE MACRO plain_site(host) AS regexp_replace(lower(host), '^www\.|:\d+$', '', 'g');"""

_FATES = """
CREATE TABLE sources AS SELECT sender, visitor, site, visitors.robot FROM identities JOIN visitors USING (name, device);
CREATE TABLE outcomes AS
SELECT ask, address, host, has_query, (CASE WHEN NOT succeeded THEN 'error_status' WHEN asset THEN 'asset'
    WHEN NOT is_get THEN 'other_method' ELSE 'kept' END)::fate AS outcome
FROM asks LEFT JOIN targets USING (target);

CREATE VIEW fates AS
SELECT CASE WHEN robot THEN 'robot'::fate ELSE outcome END AS fate
FROM requests JOIN sources USING (sender) JOIN outcomes USING (ask);

CREATE TABLE kept AS
SELECT visitor, address, has_query, time, coalesce(site, host) AS site
FROM requests JOIN sources USING (sender) JOIN outcomes USING (ask) WHERE outcome = 'kept' AND NOT robot"""

# With no agent to go by: nobody asks for one page ten times in an instant, and for no other.
# Where many seem to, the log's clock is coarse.
_BURSTS = """
SELECT visitor FROM (
    SELECT visitor, count(*) AS views, min(time) = max(time) AS at_once, min(address) = max(address) AS one_page
    FROM kept WHERE visitor IN (SELECT visitor FROM visitors WHERE device = '') GROUP BY visitor HAVING views > 1)
QUALIFY at_once AND one_page AND views >= 10 AND avg(at_once::INTEGER) OVER () < 0.1"""
_DROP_BURSTS = f"""
CREATE TABLE bursts AS {_BURSTS};
UPDATE visitors SET robot = true WHERE visitor IN (FROM bursts);
UPDATE sources SET robot = true WHERE visitor IN (FROM bursts);
DELETE FROM kept WHERE visitor IN (FROM bursts)"""
FATES = ("kept", "asset", "robot", "error_status", "other_method")


def sort_requests(database: Database) -> dict[str, int]:
    """Make the tables `visitors`, `targets` and `kept`; return how many lines met each fate."""
    run = database.connection.execute
    run(";".join([_MACROS, f"CREATE TYPE fate AS ENUM {FATES}", _VISITORS, _TARGETS, _FATES]))
    if run(_BURSTS).fetchall():
        run(_DROP_BURSTS)
    return dict.fromkeys(FATES, 0) | dict(run("SELECT fate, count(*) FROM fates GROUP BY fate").fetchall())


def has_several_sites(database: Database) -> bool:
    query = "SELECT count(DISTINCT plain_site(site)) > 1 FROM (SELECT DISTINCT site FROM kept)"
    return database.connection.execute(query).fetchall()[0][0]


def routes_by_query(database: Database) -> bool:
    """Whether most page views ask for one path, with a query."""
    query = """
        SELECT 2 * max(queries) > sum(views) FROM (
            SELECT count(*) FILTER (has_query) AS queries, count(*) AS views FROM kept GROUP BY address)"""
    return bool(database.connection.execute(query).fetchall()[0][0])


def measure_dwell(database: Database, by_site: bool, sections: int) -> float:
    """Make `pages` (slot, page) and `stays` (visitor, slot, views, timed, dwell); return the median dwell in ms.

    Of a visitor's views of a page, `timed` are followed by another view in the same visit, and add up to `dwell`.
    """
    page = f"coalesce(nullif(regexp_extract(page, '^(?:/[^/?]+){{1,{sections}}}'), ''), page)" if sections else "page"
    if by_site:
        page = f"coalesce(plain_site(site), '') || {page}"
    # Slots are in the order of names, which breaks ties between views of the same instant.
    database.connection.execute(f"""
        CREATE TABLE places AS
        SELECT address, site, {page} AS page, dense_rank() OVER (ORDER BY {page}) AS slot
        FROM (SELECT DISTINCT address, site FROM kept) JOIN targets USING (address);

        CREATE TABLE pages AS SELECT DISTINCT slot, page FROM places;

        CREATE TABLE views AS
        SELECT visitor, slot, CASE WHEN gap <= {VISIT_GAP_MS} THEN greatest(gap, {LEAST_DWELL_MS}) END AS dwell
        FROM (
            SELECT visitor, slot, lead(time) OVER (PARTITION BY visitor ORDER BY time, slot) - time AS gap
            FROM kept JOIN places ON kept.address = places.address AND kept.site IS NOT DISTINCT FROM places.site);

        CREATE TABLE stays AS
        SELECT visitor, slot, count(*) AS views, count(dwell) AS timed, coalesce(sum(dwell), 0)::BIGINT AS dwell
        FROM views GROUP BY visitor, slot""")
    # A histogram, because DuckDB's median holds every value in memory.
    query = "SELECT dwell, count(*) FROM views WHERE dwell NOTNULL GROUP BY dwell ORDER BY dwell"
    histogram = database.connection.sql(query).to_arrow_table()
    if not histogram.num_rows:
        return LEAST_DWELL_MS
    dwells, reached = histogram[0].to_numpy(), np.cumsum(histogram[1].to_numpy())
    return float(dwells[np.searchsorted(reached, [(reached[-1] + 1) // 2, reached[-1] // 2 + 1])].mean())
