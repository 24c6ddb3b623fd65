import type { Cap } from "../api/types";
import { useConversation } from "../state/conversation";
import { useOverview } from "../state/overview";
import { linkInto } from "../state/route";
import { dollars, plural } from "../ui/format";

/** Budgets that the open conversation spends from, and where each is set. */
export function Budgets({ caps }: { caps: Cap[] }) {
  const [{ id }, overview] = [useConversation(), useOverview()];
  return caps.map(({ conversation, budget, is_daily: isDaily }) => {
    const figures = [
      typeof budget.tokens === "number" && plural(budget.tokens, "token"),
      typeof budget.dollars === "number" && dollars(budget.dollars),
    ];
    return (
      <p key={conversation} class="hint">
        It spends from the budget of{" "}
        <a href={linkInto(conversation, "settings")}>
          {conversation === id ? "this chat" : overview.title(conversation)}
        </a>
        : {figures.filter(Boolean).join(" or ")}
        {isDaily && " a day"}.
      </p>
    );
  });
}
