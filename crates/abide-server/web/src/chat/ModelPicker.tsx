import { session } from "../state/session";
import { Icon } from "../ui/Icon";

/** `model` is absent while the server's default applies. */
export function ModelPicker({ model, onChange }: { model?: string | null; onChange: (model: string) => unknown }) {
  const { models, default_model: fallback } = session.value!;
  const chosen = model ?? fallback ?? "";
  const ids = new Set([chosen, fallback ?? chosen, ...models.map(({ id }) => id)]);
  return (
    <label class="picker">
      <span class="truncate" aria-hidden="true">
        {chosen || "No model"}
      </span>
      <Icon name="chevron" />
      <select aria-label="Model" value={chosen} onChange={(event) => onChange(event.currentTarget.value)}>
        {[...ids].map((id) => (
          <option key={id} value={id} disabled={!id}>
            {id || "No model"}
          </option>
        ))}
      </select>
    </label>
  );
}
