import { reachable, type ApiError } from "../api/client";
import type { ExtensionError } from "../api/types";
import { useOverview } from "../state/overview";
import { linkTo, route } from "../state/route";
import { session } from "../state/session";
import { Icon, Spinner } from "../ui/Icon";
import { Sentence } from "../ui/values";

export const placeOf = ({ file, line }: ExtensionError) => (line ? `${file}:${line}` : file);

/** What concerns every page. `lost` is why the open conversation has no stream. */
export function Banners({ lost }: { lost?: ApiError }) {
  const { notice } = session.value!;
  const broken = useOverview().broken.value;
  return (
    <div class="banners">
      {notice && (
        <p class="banner neutral">
          <Icon name="info" />
          <span>
            <Sentence text={notice} />
          </span>
        </p>
      )}
      {route.value[0] !== "extensions" &&
        broken.map(({ name, error }) => (
          <a key={name} class="banner bad" href={linkTo("extensions")}>
            <Icon name="plug" />
            <span>
              The extension {name} is broken at <code>{placeOf(error!).split("/").at(-1)}</code>
            </span>
          </a>
        ))}
      {(lost || !reachable.value) && (
        <p class="banner warn" role="status">
          <Spinner />
          <span>
            <strong>Reconnecting.</strong>{" "}
            {lost?.status ? lost.message : "Stored work carries on when the server is back."}
          </span>
        </p>
      )}
    </div>
  );
}
