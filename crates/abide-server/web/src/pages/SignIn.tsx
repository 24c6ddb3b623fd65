import { useEffect, useState } from "preact/hooks";
import { asApiError } from "../api/client";
import { linkProblem, signIn, tokenIn } from "../state/session";
import { Button, Field, Form } from "../ui/controls";
import { Logo } from "../ui/Icon";

export function SignIn() {
  const [refusal, setRefusal] = useState("");
  const problem = refusal || linkProblem.value;
  useEffect(() => {
    document.title = "Sign in · Abide";
    return () => void (linkProblem.value = "");
  }, []);
  const submit = (text: string) =>
    signIn(tokenIn(text) ?? text).catch((error) => setRefusal(asApiError(error).message));
  return (
    <main class="sign-in">
      <Logo />
      <h1>Sign in to Abide</h1>
      <div class="card">
        <Form onSubmit={(value) => submit(value("token"))}>
          <Field label="Token or sign-in link">
            <input name="token" type="password" autocomplete="current-password" required autofocus />
          </Field>
          {problem && (
            <p class="problem" role="alert">
              {problem}
            </p>
          )}
          <Button type="submit" look="primary">
            Sign in
          </Button>
        </Form>
      </div>
      <p class="hint">
        <code>abide serve</code> prints the operator’s link when it starts. Everyone else gets a token from the
        operator.
      </p>
    </main>
  );
}
