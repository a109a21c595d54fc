"""Whom an https connection believes."""

import ssl
import sys

# python.org's Python knows no authority there, and no Python knows those that a company adds.
HAS_KEYCHAIN = sys.platform == "darwin"


def tls_context() -> ssl.SSLContext:
    """The system's authorities, and those in SSL_CERT_FILE and SSL_CERT_DIR."""
    if not HAS_KEYCHAIN:
        # Here truststore would only read the same files again for each connection.
        return ssl.create_default_context()
    import truststore

    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_default_certs()
    return context
