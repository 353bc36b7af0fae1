"""An agent that loops, run with the installed package."""

import sys

import unloop


@unloop.tool
def search(query: str) -> str:
    return "No orders found."


try:
    with unloop.Client("python", deadline=30).run():
        for _ in range(30):
            search("kettle")
except unloop.Killed as kill:
    print(kill)
else:
    sys.exit("the loop was not stopped")
