"""Only named, by python.cu."""


def gather(ids):
    return ids.repeat(11)[:64].reshape(2, 32)
