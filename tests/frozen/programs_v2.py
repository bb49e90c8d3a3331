"""The functions behind store-v2. With a version, each has one key on every Python.

They print when they run, which they must not do on that store.
"""

import os

import fingerprint as fp


@fp.cached(version=2)
def watched(n):
    print("ran")
    return {"n": n}


@fp.cached(version=2)
def reads(name):
    """Stored for the texts "one" and "three", with FROZEN_SUFFIX set to "!"."""
    print("ran")
    with open(name) as file:
        return file.read() + os.environ["FROZEN_SUFFIX"], sorted(os.listdir("folder"))


@fp.cached(version=2)
def writes_a_file(text):
    print("ran")
    with open("output.txt", "w") as file:
        return file.write(text)


@fp.cached(version=2)
def appends(words, word):
    print("ran")
    words.append(word)
    return len(words)


@fp.cached(version=2)
def signed():
    print("ran")
    return os.environ["FROZEN_SUFFIX"]
