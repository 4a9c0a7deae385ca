//! The two listeners: HTTP, MCP and the approval pages.
