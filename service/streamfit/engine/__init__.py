"""Batches in; predictions, rejects and state changes out. Nothing here touches a socket, a file or a clock."""
