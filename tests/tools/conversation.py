"""Holds a conversation of TURNS turns with a Chat Completions server, each with 2 kB of a tool's output.

With "tools", that goes back as the result of the model's call, and otherwise as the user's words. It prints the
milliseconds until each reply's first event, and then the bytes of the last request.
"""

import http.client
import json
import os
import random
import sys
import time
import urllib.parse
from typing import Any


def main() -> None:
    turns, mode = int(sys.argv[1]), sys.argv[2]
    url = urllib.parse.urlsplit(os.environ["OPENAI_BASE_URL"])
    server = http.client.HTTPConnection(url.netloc)
    chance = random.Random(1)
    messages: list[dict[str, Any]] = [{"role": "user", "content": f"Work with {mode}"}]
    body = b""
    for _ in range(turns):
        body = json.dumps(
            {"model": "small", "stream": True, "messages": messages}
        ).encode()
        began = time.perf_counter()
        server.request("POST", url.path + "/chat/completions", body)
        reply = server.getresponse()
        reply.readline()
        print((time.perf_counter() - began) * 1000)
        events = [
            json.loads(line[6:])
            for line in reply.read().splitlines()
            if line.startswith(b"data: {")
        ]
        calls = events[0]["choices"][0]["delta"].get("tool_calls")
        output = "\n".join(
            f"src/part{chance.randrange(999)}.rs:{line}: let value = next();"
            for line in range(52)
        )
        if calls:
            messages.append({"role": "assistant", "tool_calls": calls})
            messages.append(
                {"role": "tool", "tool_call_id": calls[0]["id"], "content": output}
            )
        else:
            messages.append({"role": "assistant", "content": "Go on"})
            messages.append({"role": "user", "content": output})
        # The gateway paces a bee's requests at ten a second.
        time.sleep(0.1)
    print(len(body))


main()
