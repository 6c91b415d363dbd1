"""The root certificates for TLS connections, and the reason that a certificate is rejected."""

import socket
import ssl
from pathlib import Path
from urllib.parse import urlsplit

from par_runtime.core import InputError

_DEFAULT_PORTS = {"https": 443, "rtmps": 443, "rtsps": 322, "tls": 443}


def get_ca_file(ca_file: Path | None) -> str | None:
    """Return `ca_file`, or else the system's. PyAV's FFmpeg searches only Red Hat's location."""
    return str(ca_file) if ca_file else ssl.get_default_verify_paths().cafile


def create_tls_context(ca_file: Path | None) -> ssl.SSLContext:
    """Return a context that trusts `ca_file`, or else the system's root certificates."""
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise InputError(f"{ca_file}: not a PEM certificate file ({error.strerror})") from None
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Like FFmpeg, require no optional extensions.
    return context


def describe_certificate_error(error: ssl.SSLCertVerificationError) -> str:
    return (
        f"its TLS certificate is not trusted: {error.verify_message.rstrip('.')}; "
        "--ca-file or ca_file= names a certificate to trust"
    )


def find_certificate_error(url: str, ca_file: Path | None, timeout: float) -> str | None:
    """Return why the certificate of `url` is rejected, which FFmpeg reports as an I/O error."""
    try:
        parts = urlsplit(url)
        if parts.scheme not in _DEFAULT_PORTS or not parts.hostname:
            return None
        address = parts.hostname, parts.port or _DEFAULT_PORTS[parts.scheme]
        context = create_tls_context(ca_file)
        with socket.create_connection(address, timeout) as connection:
            context.wrap_socket(connection, server_hostname=parts.hostname).close()
    except ssl.SSLCertVerificationError as error:
        return describe_certificate_error(error)
    except OSError, ValueError:
        return None
    return None
