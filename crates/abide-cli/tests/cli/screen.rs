//! A command on a terminal of its own, and what that terminal shows.

use std::{io, num::NonZeroU16, os::unix::process::CommandExt, process::Command};

use rustix::{
    process::{ioctl_tiocsctty, setsid},
    stdio::stdin,
    termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize},
};

use crate::world::{Ended, Process, until};

const ROWS: u16 = 40;
const COLUMNS: u16 = 100;

pub(crate) struct Screen {
    pub(crate) process: Process,
    terminal: Terminal,
    /// How many bytes of output the terminal has taken in.
    seen: usize,
}

struct Terminal(vt100::Parser);

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("a screen had shown:\n{}", self.0.screen().contents());
        }
    }
}

fn size(rows: u16, columns: u16) -> Winsize {
    Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 }
}

fn some(count: u16) -> NonZeroU16 {
    NonZeroU16::new(count).unwrap()
}

impl Screen {
    pub(crate) fn start(mut command: Command) -> Self {
        let adopt_terminal = || -> io::Result<()> {
            setsid()?;
            ioctl_tiocsctty(stdin())?;
            Ok(tcsetwinsize(stdin(), size(ROWS, COLUMNS))?)
        };
        #[expect(unsafe_code, reason = "otherwise /dev/tty would be the terminal of whoever runs the tests")]
        // SAFETY: the closure makes three system calls, and neither allocates nor locks.
        unsafe {
            command.pre_exec(adopt_terminal);
        }
        let terminal = Terminal(vt100::Parser::new(some(ROWS), some(COLUMNS), 0));
        Self { process: Process::on_terminal(command), terminal, seen: 0 }
    }

    /// Starts a chat, and waits until it takes keys.
    pub(crate) async fn chat(command: Command) -> Self {
        let mut screen = Self::start(command);
        screen.shows("╭").await;
        screen
    }

    pub(crate) fn now(&mut self) -> &vt100::Screen {
        let output = self.process.terminal_output();
        self.terminal.0.process(&output[self.seen..]);
        self.seen = output.len();
        self.terminal.0.screen()
    }

    pub(crate) fn text(&mut self) -> String {
        let columns = self.now().size().1.get();
        self.now().rows(0, columns).collect::<Vec<_>>().join("\n")
    }

    pub(crate) async fn shows(&mut self, words: &str) -> String {
        until(words, async || self.text().contains(words)).await;
        self.text()
    }

    pub(crate) async fn loses(&mut self, words: &str) {
        until(&format!("{words:?} to go"), async || !self.text().contains(words)).await;
    }

    pub(crate) fn press(&mut self, keys: &str) {
        self.process.type_in(keys);
    }

    pub(crate) fn enter(&mut self, line: &str) {
        self.press(&format!("{line}\r"));
    }

    /// Enters a line, and waits for what it leads to.
    pub(crate) async fn after(&mut self, line: &str, words: &str) -> String {
        self.enter(line);
        self.shows(words).await
    }

    pub(crate) fn resize(&mut self, rows: u16, columns: u16) {
        self.now();
        self.terminal.0.set_size(some(rows), some(columns));
        tcsetwinsize(self.process.terminal(), size(rows, columns)).unwrap();
    }

    /// Resizes a chat that is still empty, and waits until it is drawn anew. Keys that arrive together with a resize
    /// are not read until the next one.
    pub(crate) async fn enlarge(&mut self, rows: u16, columns: u16) {
        self.resize(rows, columns);
        let has_moved = |screen: &vt100::Screen| screen.cursor_position().0 + 8 > rows;
        until("the chat fills its terminal", async || has_moved(self.now())).await;
    }

    /// Waits for a chat's last words, and checks that it has left the terminal as it was.
    pub(crate) async fn left(mut self, words: &str) -> Ended {
        self.shows(words).await;
        let screen = self.now();
        assert!(!screen.alternate_screen() && !screen.bracketed_paste() && !screen.hide_cursor());
        let modes = tcgetattr(self.process.terminal()).unwrap().local_modes;
        assert!(modes.contains(LocalModes::ICANON | LocalModes::ECHO));
        self.process.end().await.with(0, &[])
    }
}
