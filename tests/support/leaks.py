"""A search for what a redacted bundle must not hold. It shares no code with the redaction."""

import ipaddress
import re
import tarfile


def texts_of(path):
    """Return each member's text by its name."""
    with tarfile.open(path) as archive:
        return {one.name.partition("/")[2]: archive.extractfile(one).read().decode() for one in archive}


def _forms(digits):
    """A MAC or GUID shows in its last six bytes, forwards or backwards, or as the other of the two."""
    vendor, low = digits[2:6], digits[-6:]
    forms = {digits[-12:], *(vendor + middle + low for middle in ("", "fffe", "0300"))}
    return forms | {bytes.fromhex(form)[::-1].hex() for form in forms}


def found_in(text, words=(), addresses=(), cards=()):
    """Return those that a text holds: names and serials as words, IP addresses, and MACs or GUIDs in any spelling."""
    text = text.lower()
    squeezed = re.sub(r"[:-]", "", re.sub(r"(?<=[:.])([0-9a-f])(?=[:\s])", r"0\1", text))
    found = [word for word in words if re.search(rf"(?<![a-z0-9]){re.escape(word.lower())}(?![a-z0-9])", text)]
    for address in map(ipaddress.ip_address, addresses):
        packed = address.packed.hex() if address.version == 6 else f"ffff{address.packed.hex()}"
        if re.search(rf"(?<![0-9]){re.escape(str(address))}(?![0-9a-f])", text) or packed in squeezed:
            found.append(str(address))
    for card in cards:
        if any(form in squeezed for form in _forms(re.sub("0x|[:-]", "", card.lower()))):
            found.append(card)
    return found
