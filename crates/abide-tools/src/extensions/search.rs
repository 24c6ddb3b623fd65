//! Searching files by content and by name.

use abide_agent::{Call, Extension, Tool};

use crate::search;

/// The extension `search_files`, with the tools `grep` and `find`.
pub fn search_files() -> Extension {
    let grep = Tool::new("grep", search::GREP_DESCRIPTION, |args, call: Call| async move {
        search::grep(&*call.environment().await?, args).await
    });
    let find = Tool::new("find", search::FIND_DESCRIPTION, |args, call: Call| async move {
        search::find(&*call.environment().await?, args).await
    });
    Extension::new("search_files").tool(grep.replay_safe().harmless()).tool(find.replay_safe().harmless())
}
