//! The server, through real sockets.

mod openapi;
