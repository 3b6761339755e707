"""Checking a server's certificate as kubectl does."""

import ssl


def as_lenient_as_kubectl(context: ssl.SSLContext) -> ssl.SSLContext:
    """An intermediate authority needs no root. And Python 3.13 would demand key identifiers, which EKS's may lack."""
    context.verify_flags = context.verify_flags & ~ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def trusting(authorities: str | None) -> ssl.SSLContext:
    """Those certificates in PEM, or with None the system's."""
    return as_lenient_as_kubectl(ssl.create_default_context(cadata=authorities))
