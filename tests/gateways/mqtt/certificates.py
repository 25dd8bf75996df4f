import subprocess

from tests.support.services import needs_program


def make_certificate(folder, name):
    """A self-signed one for localhost, and its key, as paths."""
    certificate, key = folder / f"{name}.crt", folder / f"{name}.key"
    command = [needs_program("openssl"), "req", "-x509", "-nodes", "-subj", f"/CN={name}", "-days", "2"]
    command += [
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-addext",
        "subjectAltName=DNS:localhost",
    ]
    subprocess.run([*command, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    return certificate, key
