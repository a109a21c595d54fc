"""Ends a stand-in's listener while its peers may still connect."""

import asyncio

# From the accept, through the transport and the protocol, to the first step of the handler.
TURNS_TO_HANDLER = 4


async def stop_listening(server):
    """asyncio leaks a connection that is still on its way to the handler when the server closes."""
    for listener in server.sockets:
        asyncio.get_running_loop().remove_reader(listener)
    for _ in range(TURNS_TO_HANDLER):
        await asyncio.sleep(0)
    server.close()
