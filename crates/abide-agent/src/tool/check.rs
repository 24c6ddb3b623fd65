//! Everything that stands between a model's call and the stored intent to run it.

use abide_core::{Error, Json, Result, Step, TaskContext};

use super::{
    Ending, MAX_PAYLOAD_BYTES, OutputLimit, Standing, Tool, ToolTask, UnknownEffect, approval, arguments, execute,
    task::Intent,
};
use crate::{BeforeTool, CallError, Invocation, Settings, ToolCall, ToolUse, environment::LOCAL};

type Refusal = (CallError, String);

pub(super) async fn step(
    task: &mut TaskContext,
    invocation: &Invocation,
    call: ToolCall,
    standing: Standing,
    unknown: &[UnknownEffect],
) -> Result<Step<ToolTask>> {
    match check(task, invocation, &call, standing, unknown).await? {
        Ok((intent, None)) => Ok(Step::next(ToolTask::Execute(intent))),
        Ok((intent, Some(reason))) => Ok(approval::ask(task, invocation, intent, reason)),
        Err((error, text)) => Ending::error(call.tool_use(), error, text).finish(task, invocation).await,
    }
}

/// The tool of this name, if it may run now.
pub(super) fn resolve<'a>(invocation: &'a Invocation, name: &str) -> Result<&'a Tool, Refusal> {
    if let Some(problem) = &invocation.selection.problem {
        return Err((CallError::Blocked, format!("No tool can run at present: {problem}.")));
    }
    invocation.selection.tool(name).ok_or_else(|| unavailable(invocation, name))
}

fn unavailable(invocation: &Invocation, name: &str) -> Refusal {
    let others: Vec<_> = invocation.selection.tools.iter().map(Tool::name).filter(|other| *other != name).collect();
    let offer =
        if others.is_empty() { "There are no tools.".into() } else { format!("The tools are: {}.", others.join(", ")) };
    (CallError::ToolUnavailable, format!("The tool {name:?} is not available. {offer}"))
}

/// A subagent's settings are a copy, and would otherwise keep a tool at hand that the operator has since taken away.
async fn is_withheld_from_root(task: &TaskContext, invocation: &Invocation, tool: &str) -> Result<bool, Error> {
    if task.conversation() == task.conversation().tree.root() {
        return Ok(false);
    }
    let mut root = Settings::clone(&*task.read(Settings::of_root).await?);
    root.extra_extensions.clone_from(&invocation.settings().extra_extensions);
    Ok(invocation.harness().select(&root).tool(tool).is_none())
}

/// A tool may be allowed only because the environment contains it, and an earlier subagent has not moved there.
async fn is_outside_roots_environment(task: &TaskContext, invocation: &Invocation) -> Result<bool, Error> {
    if task.conversation() == task.conversation().tree.root() {
        return Ok(false);
    }
    let root = task.read(Settings::of_root).await?;
    Ok(root.environment.as_ref().is_some_and(|name| name != LOCAL)
        && root.environment != invocation.workplace.environment)
}

/// Gives the intent, and the reason if a person must approve it.
async fn check(
    task: &TaskContext,
    invocation: &Invocation,
    call: &ToolCall,
    standing: Standing,
    unknown: &[UnknownEffect],
) -> Result<Result<(Intent, Option<String>), Refusal>, Error> {
    let tool = match (standing, resolve(invocation, &call.name)) {
        (Standing::Cut, _) => {
            let text =
                "The reply reached the output limit, so this call was cut off and did not run. Make smaller calls.";
            return Ok(Err((CallError::InvalidArguments, text.into())));
        }
        (_, Err(refusal)) => return Ok(Err(refusal)),
        (Standing::NotOffered, _) => return Ok(Err(unavailable(invocation, &call.name))),
        (Standing::Offered, Ok(tool)) => tool,
    };
    let conform = |arguments| tool.schema.conform(&tool.spec.parameters, arguments);
    let invalid =
        |why| Ok(Err((CallError::InvalidArguments, format!("The arguments for {} are invalid: {why}", call.name))));
    let mut arguments = match arguments::parse(&call.arguments).and_then(conform) {
        Ok(arguments) => arguments,
        Err(why) => return invalid(why),
    };

    let is_listed = task.read(|reader| Settings::ask_before(reader, &call.name)).await?;
    let (mut ask, mut rewritten) = (is_listed.then(|| "this tool always needs approval".to_owned()), false);
    if invocation.is_shared() && !invocation.harness().agent.allowed_when_shared.contains(&call.name) {
        if !tool.harmless {
            ask = ask.or(Some("the conversation is shared, and this tool is not harmless".into()));
        } else if is_withheld_from_root(task, invocation, &call.name).await? {
            ask = ask.or(Some("the conversation is shared, and only its subagent has this tool".into()));
        }
    }
    if invocation.is_shared() && is_outside_roots_environment(task, invocation).await? {
        ask = ask.or(Some("the conversation is shared, and this subagent works in another environment".into()));
    }
    for hook in &invocation.selection.hooks.before_tool {
        task.gate().await?;
        let tool_use = ToolUse { id: call.id.clone(), tool: call.name.clone(), arguments: arguments.clone() };
        match invocation.hook("before-tool", hook, tool_use).await?.unwrap_or_else(BeforeTool::Block) {
            BeforeTool::Allow => {}
            BeforeTool::Rewrite(new) => (arguments, rewritten) = (new, true),
            BeforeTool::Ask(reason) => ask = ask.or(Some(OutputLimit::remark(reason))),
            BeforeTool::Block(reason) => {
                return Ok(Err((CallError::Blocked, format!("The call was blocked: {reason}"))));
            }
        }
    }
    if rewritten {
        arguments = match conform(arguments) {
            Ok(arguments) => arguments,
            Err(why) => return invalid(why),
        };
    }

    let arguments = Json::new(&arguments)?;
    if arguments.as_str().len() > MAX_PAYLOAD_BYTES {
        return invalid("they are too large to store".into());
    }

    let intent = Intent {
        id: call.id.clone(),
        tool: call.name.clone(),
        arguments,
        replay_safe: tool.replay_safe,
        cwd: invocation.workplace.cwd.clone(),
        environment: invocation.workplace.environment.clone(),
        parked: None,
    };
    for earlier in unknown.iter().filter(|earlier| !tool.repeatable && earlier.digest == intent.digest()) {
        // The process that made the earlier call may be only frozen, in which case no check can clear it.
        if task.engine().is_leased() || !execute::did_not_happen(task, invocation, tool, &intent, earlier.task).await? {
            let text = "The same call was interrupted earlier and may have taken effect, so it was not repeated. \
                        Check whether it did, or ask the user.";
            return Ok(Err((CallError::Blocked, text.into())));
        }
    }
    Ok(Ok((intent, ask)))
}
