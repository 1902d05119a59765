"""Recognizes files that hold credentials, by their names and by their content."""

import base64
import contextlib
import re
from pathlib import Path

from wakeline.tools.workspace.boundary import is_binary

# Each pattern matches the end of a path in lower case, from the start of a name on.
_NAMES = (
    # Environment files
    r"\.env(?:rc)?(?:[._-][^/]*)?|[^/]+\.env(?:\.(?:local|dev|prod|production))?",
    r"\.flaskenv|\.dev\.vars(?:\.[^/]+)?|\.envs/(?:[^/]+/)?[^/]+|\.env\.d/[^/]+",
    # Private keys and key stores
    r"id_(?:rsa|dsa|ecdsa|ed25519)(?:[._-][^/]*)?|ssh_host_[^/]+_key",
    r"\.ssh/(?!(?:config|known_hosts|authorized_keys)$)[^/]+|\.gnupg/.+",
    r"[^/]+\.(?:key|p8|pk8|p12|pfx|ppk|jks|keystore|keytab|kdbx)|(?![^/]*pub)[^/]*key[^/]*\.pem",
    # Logins for hosts, databases and package registries
    r"[._]netrc|\.authinfo|\.pgpass|pgpass\.conf|\.pg_service\.conf|\.my(?:login)?\.cnf",
    r"\.htpasswd|\.npmrc|\.pypirc|\.(?:cargo|gem)/credentials(?:\.toml)?|pypoetry/auth\.toml",
    r"\.?composer/auth\.json|\.m2/settings\.xml|\.gradle/gradle\.properties",
    r"\.git-credentials|git/credentials|gh/hosts\.yml|huggingface/(?:stored_)?tokens?",
    # Clouds and clusters
    r"\.aws/(?:credentials|(?:sso|cli)/cache/[^/]+)|\.s3cfg|\.boto|rclone\.conf|\.azure/[^/]+",
    r"gcloud/(?:[^/]+\.db|legacy_credentials/.+)|application_default_credentials\.json",
    r"client_secret[^/]*\.json|\.kube/config|(?:[^/]+\.)?kubeconfig(?:\.ya?ml)?",
    r"\.docker/config\.json|\.dockercfg|containers/auth\.json|\.vault[-_](?:token|pass[^/]*)",
    r"\.terraformrc|credentials\.tfrc\.json|[^/]+\.tfstate|[^/]+\.tfvars(?:\.json)?",
    r"\.secrets|\.?(?:secrets?|credentials)\.(?:json|toml|ya?ml|ini)",
)
_SECRET_PATH = re.compile(rf"/(?:{'|'.join(_NAMES)})(?:~|\.(?:bak|backup|old|orig|save))?\Z")
_PUBLIC_NAME = re.compile(
    r"(?:^|[._-])(?:example|sample|template|tmpl|tpl|dist|defaults|schema)"
    r"(?:\.(?:env|json|toml|ya?ml|tfvars))?$|\.(?:pub|py|ts|md)$"
)

_PEM_KINDS = b"", b"RSA ", b"DSA ", b"EC ", b"OPENSSH ", b"ENCRYPTED "
_PRIVATE_KEYS = (
    # A body must follow the header, so that code which only mentions the header stays readable.
    rb"----[- ]BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?[- ]----"
    rb"""(?:[ \t]*\r?\n\s{0,80}\w|(?:[\s"'+,#]|\\{1,2}[nr]){0,80}+"""
    rb"(?:[A-Za-z0-9+/]{16}|Proc-Type:|Version:|Comment:)|\\n[\w-]{8})",
    rb"PuTTY-User-Key-File-\d: [\w@.-]+\r?\n",
    rb"AGE-SECRET-KEY-1[A-Z0-9]{20}",
    # Kubernetes and CI systems keep a whole PEM file in base64.
    b"|".join(base64.b64encode((b"-----BEGIN %sPRIVATE KEY--" % k)[:24]) for k in _PEM_KINDS),
)
_PRIVATE_KEY_PATTERNS = [re.compile(pattern) for pattern in _PRIVATE_KEYS]
_GIT_CONFIG = re.compile(r"/(?:\.git/(?:.+/)?config|\.gitconfig)\Z")
_GIT_LOGIN = re.compile(rb"(?i)https?://[^\s/]+@|extraheader|password\s*=")


def has_secret_name(path: Path) -> bool:
    # Folded, for file systems that ignore case.
    folded = str(path).casefold()
    return bool(_SECRET_PATH.search(folded)) and not _PUBLIC_NAME.search(path.name.casefold())


def has_secret_content(path: Path, data: bytes) -> bool:
    if is_binary(data):
        return False
    if _GIT_CONFIG.search(str(path).casefold()) and _GIT_LOGIN.search(data):
        return True
    return any(pattern.search(data) for pattern in _PRIVATE_KEY_PATTERNS)


class SecretNames:
    """The set of secret files, which includes their other names.

    It caches what it finds in each folder, so it must serve only one call.

    If `.env` is a link to `config/dev`, or shares its inode, then `config/dev` is secret as well.
    Such links are looked for in the file's folder and in those above it, up to the root.
    """

    def __init__(self, root: Path) -> None:
        self._root = root
        self._inodes: dict[Path, frozenset[tuple[int, int]]] = {}

    def __contains__(self, path: Path) -> bool:
        if has_secret_name(path):
            return True
        try:
            return _inode(path) in self._secret_inodes(path.parent)
        except OSError:
            return False

    def _secret_inodes(self, folder: Path) -> frozenset[tuple[int, int]]:
        if folder not in self._inodes:
            found = set(self._secret_inodes(folder.parent) if self._root in folder.parents else ())
            with contextlib.suppress(OSError):
                for path in filter(has_secret_name, folder.iterdir()):
                    with contextlib.suppress(OSError):
                        found.add(_inode(path))
            self._inodes[folder] = frozenset(found)
        return self._inodes[folder]


def _inode(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
