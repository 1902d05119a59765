"""Chooses the proxy for a URL, as the environment or the system says."""

import ipaddress
import re
from urllib.parse import urlsplit

from wakeline.providers.http.url import PORTS, Url, ascii_host, parse_url
from wakeline_actors.model.protocol import ModelError
from wakeline_journal.records import Fault, Usage

_PROXY_PORTS = PORTS | dict.fromkeys(["socks4", "socks4a", "socks5", "socks5h"], 1080)


def proxy_for(url: Url) -> Url | None:
    if _is_loopback(url.host):
        return None
    import urllib.request  # slow to import

    settings = urllib.request.getproxies()
    address = (settings.get(url.scheme) or settings.get("all", "")).strip()
    if not address or any(
        _exempts(it, url) for it in re.findall(r"[^,\s]+", settings.get("no", ""))
    ):
        return None
    if urllib.request.proxy_bypass(url.host_and_port):  # macOS has a list of its own
        return None
    proxy = parse_url(address if "://" in address else f"http://{address}", _PROXY_PORTS)
    # An unescaped / or # in a password would make the start of the login pass for the host.
    if proxy is None or re.search(r"[/?#].*@", address.split("://", 1)[-1]):
        names = f"{url.scheme.upper()}_PROXY or ALL_PROXY"
        message = f"cannot be reached: {names} is not an http, https or socks5 URL"
        raise ModelError(Fault.FATAL, message, usage=Usage())
    return proxy


def _exempts(entry: str, url: Url) -> bool:
    """An entry of NO_PROXY is a range, or a host or `*`, perhaps with a scheme and a port."""
    if _is_within(url.host, entry):
        return True
    try:
        parts = urlsplit(entry if "://" in entry else f"//{entry}")
        host, port = ascii_host((parts.hostname or "").removeprefix("*.").strip(".")), parts.port
    except ValueError:
        return False
    if parts.scheme not in ("", "all", url.scheme) or port not in (None, url.port):
        return False
    is_below = f".{url.host.removesuffix('.')}".endswith(f".{host}")
    return host == "*" or is_below or _is_within(url.host, host)


def _is_loopback(host: str) -> bool:
    """A proxy would take these to mean its own machine."""
    ranges = "127.0.0.0/8", "0.0.0.0", "::1", "::"
    return host == "localhost" or any(_is_within(host, it) for it in ranges)


def _is_within(host: str, addresses: str) -> bool:
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(addresses, strict=False)
    except ValueError:
        return False
