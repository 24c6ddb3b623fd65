//! Standard input and output, as lines.

use std::io;

use agent_client_protocol::Lines;
use futures_util::{Sink, Stream, sink, stream};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, stdin, stdout};

pub(super) fn lines()
-> Lines<impl Sink<String, Error = io::Error> + Send + 'static, impl Stream<Item = io::Result<String>> + Send + 'static>
{
    let outgoing = sink::unfold(stdout(), |mut output, line: String| async move {
        output.write_all((line + "\n").as_bytes()).await?;
        output.flush().await?;
        Ok(output)
    });
    let incoming = stream::try_unfold(BufReader::new(stdin()).split(b'\n'), |mut input| async move {
        while let Some(line) = input.next_segment().await? {
            // Bytes that are not UTF-8 spoil at most their own message, and not the connection.
            if !line.trim_ascii().is_empty() {
                return Ok(Some((String::from_utf8_lossy(&line).into_owned(), input)));
            }
        }
        Ok(None)
    });
    Lines::new(outgoing, incoming)
}
