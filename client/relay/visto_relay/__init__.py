"""The relay between an MCP client and MCP servers, with a gate before every tool call.

The server's gateway and `visto-mcp` are both this package, each with a `gates.Gate` of its own. It ships
in both distributions, needs the `mcp` package and nothing of Visto's, and is not public.
"""
