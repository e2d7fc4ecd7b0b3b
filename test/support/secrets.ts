/** A JSON Web Token or a private key. `eyJ` alone would also match random base64, such as the signature in a poll's URL. */
export const SECRET_SHAPES = /eyJ[\w-]+\.eyJ[\w-]+\.|PRIVATE KEY-----/;
