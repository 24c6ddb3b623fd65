import { useComputed } from "@preact/signals";
import { useEffect, useState } from "preact/hooks";
import { Inspector } from "../inspect/Inspector";
import { Banners } from "../shell/Banners";
import { Page, useTitle } from "../shell/Page";
import { ConversationContext, LiveConversation, opened } from "../state/conversation";
import { forgetFormerNames, formerlyNamed } from "../state/filing";
import { titleOf } from "../state/overview";
import { isPanelWide, panelTab } from "../state/panel";
import { linkTo, redirect, route } from "../state/route";
import { classes } from "../ui/controls";
import { Empty, Loading } from "../ui/display";
import { Dock } from "./Dock";
import { Header } from "./Header";
import { Stranded } from "./Stranded";
import { Transcript } from "./Transcript";

/** Give it `id` as its key too: it serves one conversation for as long as it is shown. */
export function ConversationPage({ id }: { id: string }) {
  const [conversation] = useState(() => new LiveConversation(id));
  const [sent, setSent] = useState(0);
  const { transcript, detail, problem, status } = conversation;
  const hasSnapshot = useComputed(() => status.value !== undefined).value;
  const [, , routedTab, ...inside] = route.value;
  const entry = routedTab === "entries" ? inside[0] : undefined;
  const summary = detail.value.value;
  const tab = panelTab.value;
  useTitle(summary && titleOf(summary));

  useEffect(() => {
    opened.value = conversation;
    const unfollow = conversation.follow();
    return () => {
      unfollow();
      if (opened.peek() === conversation) opened.value = undefined;
    };
  }, []);

  // An address may hold the conversation's name, but drafts and links go by its id.
  useEffect(
    () => void (summary && summary.id !== id && redirect(linkTo(...route.value.with(1, summary.id)))),
    [summary],
  );

  // If the entry cannot be read, the inspector says why.
  useEffect(() => void (entry && hasSnapshot && transcript.reveal(entry).catch(() => {})), [entry, hasSnapshot]);

  // A conversation that was open may have been erased since.
  const gone = detail.error.value?.status === 404 && detail.error.value;
  const refusal = gone || (!hasSnapshot && !problem.value?.isTransient && problem.value);

  // A name that is in use comes first, so a former one is tried only now.
  const isMissing = refusal ? refusal.status === 404 : false;
  const renamed = isMissing ? formerlyNamed(id) : undefined;
  useEffect(() => {
    if (renamed) redirect(linkTo(...route.value.with(1, renamed)));
    else if (isMissing) forgetFormerNames(id);
  }, [isMissing]);

  if (renamed) return <Loading />;
  if (refusal) {
    return (
      <Page title="Conversation">
        <Empty icon="search" title="This conversation cannot be opened">
          {refusal.message}
        </Empty>
        <Stranded conversation={id} />
      </Page>
    );
  }
  const onSent = () => {
    transcript.jumpToLatest();
    setSent(sent + 1);
  };
  return (
    <ConversationContext.Provider value={conversation}>
      <main class={classes("conversation", tab && "with-panel", tab && isPanelWide.value && "wide-panel")}>
        <section class="chat" aria-label="Chat">
          <Header />
          <Banners lost={problem.value} />
          {hasSnapshot ? <Transcript selected={entry} followCue={sent} /> : <Loading />}
          <Dock onSent={onSent} />
        </section>
        {tab && <Inspector tab={tab} inside={inside} />}
      </main>
    </ConversationContext.Provider>
  );
}
