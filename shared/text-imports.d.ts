// The bundler embeds YAML files as text, so the executables need no file beside them.
declare module "*.yaml" {
  const text: string;
  export default text;
}
