"""Credits a release's components, in an SPDX 2.3 document and in the tree's THIRD-PARTY file.

describe.py SOURCE TREE VERSION COMMIT SBOM
"""

import hashlib
import json
import os
import re
import sys
import time
import uuid
from pathlib import Path
from urllib.parse import quote

from components import PROGRAMS, Component, find

UNKNOWN = "NOASSERTION"


def title(component: Component) -> str:
    """A library inside another may have the name and version of a crate."""
    words = f"{component.name} {component.version}".strip()
    return f"{words} in {component.inside.name}" if component.inside else words


def identifier(component: Component) -> str:
    return re.sub(r"[^A-Za-z0-9.]", "-", f"SPDXRef-{title(component)}")


def package(component: Component) -> dict[str, object]:
    fields: dict[str, object] = {
        "SPDXID": identifier(component),
        "name": component.name,
        "downloadLocation": UNKNOWN,
        "filesAnalyzed": False,
        "licenseDeclared": component.licence or UNKNOWN,
    }
    if component.version:
        fields["versionInfo"] = component.version
    if component.note:
        fields["comment"] = component.note
    if component.kind:
        url = f"pkg:{component.kind}/{component.name}"
        if component.version:
            url += f"@{quote(component.version)}"
        fields["externalRefs"] = [
            {
                "referenceCategory": "PACKAGE-MANAGER",
                "referenceType": "purl",
                "referenceLocator": url,
            }
        ]
    if component.sha256:
        fields["checksums"] = [
            {"algorithm": "SHA256", "checksumValue": component.sha256}
        ]
    return fields


def sbom(components: list[Component], version: str, commit: str) -> dict[str, object]:
    links = [
        ("SPDXRef-DOCUMENT", "DESCRIBES", identifier(it))
        for it in components
        if it.name in PROGRAMS
    ]
    links += sorted(
        (identifier(it), "DEPENDS_ON", identifier(used))
        for it in components
        for used in it.needs
    )
    links += [
        (identifier(it.inside), "CONTAINS", identifier(it))
        for it in components
        if it.inside
    ]
    document: dict[str, object] = {
        "spdxVersion": "SPDX-2.3",
        "SPDXID": "SPDXRef-DOCUMENT",
        "dataLicense": "CC0-1.0",
        "name": f"skep-{version}",
        "comment": f"Built from commit {commit}.",
        "creationInfo": {
            "created": time.strftime(
                "%Y-%m-%dT%H:%M:%SZ", time.gmtime(int(os.environ["SOURCE_DATE_EPOCH"]))
            ),
            "creators": [f"Tool: skep-release-{version}"],
        },
        "packages": [package(it) for it in components],
        "relationships": [
            {
                "spdxElementId": left,
                "relationshipType": kind,
                "relatedSpdxElement": right,
            }
            for left, kind, right in links
        ],
    }
    # It must be unique to this document, yet the same in every build of it.
    digest = hashlib.sha256(json.dumps(document).encode()).digest()
    return document | {"documentNamespace": uuid.UUID(bytes=digest[:16], version=4).urn}


def notices(components: list[Component]) -> str:
    """Every component, then each distinct text once, under the names of those that carry it."""
    others = [it for it in components if it.kind]
    carriers: dict[str, list[str]] = {}
    for it in others:
        for text in filter(None, [it.note, *it.notices]):
            carriers.setdefault(text.strip(), []).append(title(it))
    listing = "\n".join(f"{title(it)}: {it.licence or 'see below'}" for it in others)
    texts = [
        f"{'=' * 79}\n{', '.join(names)}\n\n{text}" for text, names in carriers.items()
    ]
    return (
        "\n\n".join(["Skep's programs include this work of others.", listing, *texts])
        + "\n"
    )


def main(source: str, tree: str, version: str, commit: str, file: str) -> None:
    components = find(Path(source), Path(tree))
    Path(file).write_text(
        json.dumps(sbom(components, version, commit), indent=2) + "\n"
    )
    Path(tree, "share/doc/skep/THIRD-PARTY").write_text(
        notices(components), encoding="utf-8"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
